"""Words that messages share."""


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 page" and "1,200 pages"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
