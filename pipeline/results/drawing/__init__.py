"""This package draws the picture of a crawl, in which each page or section is a card.

`choice.py` picks a `Scene` of cards and links, `placing.py` gives each card its position, `dot.py`
writes that as DOT source, and `painting.py` has GraphViz turn the source into an image.
`picture.py` joins those steps, and `output.py` writes the files.
"""

#: By default, a crawl of up to this many pages is drawn page by page.
DEFAULT_TOP = 100
#: By default, a picture that shows only some pages has this many cards, which leaves their
#: screenshots large enough to recognise.
DEFAULT_CARDS = 48
