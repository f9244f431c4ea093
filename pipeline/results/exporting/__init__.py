"""This package writes a crawl in other programs' formats.

Links and bodies are read one part at a time, so memory grows only with the number of URLs.
"""

FORMATS = (
    "csv",
    "jsonl",
    "text",
    "markdown",
    "xlsx",
    "junit",
    "sitemap",
    "graphml",
    "gexf",
    "warc",
    "wacz",
    "rendler",
)
