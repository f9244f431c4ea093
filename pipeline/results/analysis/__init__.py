"""This package answers questions about a stored crawl, such as its status, audit and changes."""
