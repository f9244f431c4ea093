"""The extract step: responses in, Arrow out."""
