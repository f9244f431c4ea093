"""The render step, which shows a fetched page in Chromium for its screenshot and scripted links.

`loop` gives each page a `tab` of a `browser`, and `visiting` is the course of one render. It works
on a `live_page`, which `growing` scrolls and `controls` steers for the user's actions.
`interception` decides on every request that the page makes, `traffic` and watch.js tell when the
page is ready, and `outcome` makes the result.
"""
