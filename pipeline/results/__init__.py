"""This package reads stored crawls: for analysis, drawing, the report, exports and notebooks.

Nothing here changes a crawl's tables, so all of it can be used while the crawl runs.
"""
