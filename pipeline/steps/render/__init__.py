"""The render step, which shows a fetched page in Chromium for its screenshot and scripted links.

`loop` gives each page a `tab` of a `browser`. `interception` decides on every request that the
page makes, `traffic` and watch.js tell when the page is ready, and `outcome` makes the result.
"""
