"""The fetch step, which turns jobs into responses.

fetcher.py holds the policy and does no I/O. A transport (curl.py or sessions.py) does the I/O and
holds no policy. loop.py is the thread that joins the two.
"""
