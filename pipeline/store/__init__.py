"""The crawl folder: its tables, commits, recovery and reading."""
