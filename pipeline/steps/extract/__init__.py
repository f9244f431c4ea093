"""The extract step: replies in, Arrow out."""
