"""What to fetch next. Nothing here does I/O or knows of Dask; time comes from a given clock."""
