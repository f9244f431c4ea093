"""Dask workers as Mesos tasks, over the v1 scheduler HTTP API."""
