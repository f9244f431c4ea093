"""All that reads a stored crawl: analysis, drawing, the report, exports and notebooks."""
