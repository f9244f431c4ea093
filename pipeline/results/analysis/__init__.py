"""Questions about a stored crawl."""
