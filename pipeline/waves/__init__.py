"""The driver: the only place where frontier, futures and store meet."""
