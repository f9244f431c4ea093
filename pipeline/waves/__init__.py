"""The driver's loop, in which the frontier, the Dask futures and the store meet.

`driver.py` runs it. All the other classes here live in the driver's thread, and take in what
workers send as callbacks in that thread, so none of them needs a lock.
"""
