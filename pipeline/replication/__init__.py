"""These modules get the data of `pipeline.replicate` to the workers, and run jobs on it."""
