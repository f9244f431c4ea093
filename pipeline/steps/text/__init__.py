"""Find a page's content, and write it as plain text and as Markdown.

`cleaning` takes out what the markup shows to be no content, and `blocks` turns the rest into
paragraphs, lists and the like. `templates` learns which of those a site repeats, `articles` finds
the body of an article among them, and `content` puts these steps together.
"""
