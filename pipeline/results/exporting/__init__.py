"""A crawl in other programs' formats. Links and bodies are read one part at a time."""

FORMATS = ("graphml", "gexf", "warc", "csv", "jsonl", "rendler")
