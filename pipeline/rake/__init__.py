"""`rake` collects an npm ecosystem: packages, their repositories, and the people behind them.

It is an ordinary crawl with handlers, and uses only the names that `pipeline` exports. `command.py`
starts the crawl, `packages.py` and `forges.py` have the handlers, `results.py` joins their records,
and `output.py` writes the files.
"""
