"""The crawl folder, on a disk or in a bucket.

store.py writes a folder, and reader.py reads one. Both know the tables only from
`layout.SCHEMAS`, so a column or table that is added to core/schemas.py needs no change here.
"""
