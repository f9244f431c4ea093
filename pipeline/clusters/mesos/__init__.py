"""Run Dask workers as Mesos tasks, through the v1 scheduler HTTP API."""
