"""This package shows running and stored crawls in a notebook."""
