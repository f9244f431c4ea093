"""The picture of a crawl: a `scene` of cards, their `placing`, `dot` source and `output` files."""

#: Unless the user says otherwise: the most pages that are drawn one by one; and the cards of a
#: picture that shows only some, which leaves their screenshots large enough to recognise.
TOP, SOME = 100, 48
