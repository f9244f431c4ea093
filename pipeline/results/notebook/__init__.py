"""How crawls look in a notebook."""
