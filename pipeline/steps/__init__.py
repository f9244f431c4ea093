"""What a worker does: fetch, extract, render."""
