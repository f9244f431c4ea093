"""How `pipeline.replicate` gets data to the workers, and runs jobs on it."""
