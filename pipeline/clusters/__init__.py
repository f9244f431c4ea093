"""Where the work runs. Each launcher is a context manager that gives a `Connection`."""
