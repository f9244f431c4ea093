"""The picture of a crawl: `choice` of pages, `scene`, `placing`, `dot` source, `output` files."""

#: How many pages are drawn unless the user says otherwise.
TOP = 100
