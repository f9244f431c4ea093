"""What all parts share: errors, limits, URLs, settings, tasks, messages, schemas and handlers."""
