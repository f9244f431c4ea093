"""One run, from checked input to its summary."""
