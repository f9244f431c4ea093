"""The render step: a fetched document in, a screenshot and its scripted links out."""
