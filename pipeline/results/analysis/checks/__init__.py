"""The names and titles of the tables of an audit and of a comparison."""

FAULTS = {
    "broken": "Broken links",
    "redirect_chains": "Redirect chains",
    "redirect_loops": "Redirect loops",
    "orphans": "Sitemap pages that nothing links to",
    "missing_titles": "Missing titles",
    "repeated_titles": "Repeated titles",
    "missing_descriptions": "Missing descriptions",
    "repeated_descriptions": "Repeated descriptions",
    "conflicts": "Canonical and noindex conflicts",
    "duplicates": "Exact duplicates",
    "near_duplicates": "Near duplicates",
    "script_links": "Links that need scripts",
}
CHECKS = FAULTS | {"deepest": "The deepest pages", "slowest": "The slowest pages"}

CHANGES = {
    "new_pages": "New pages",
    "gone_pages": "Pages that are gone",
    "statuses": "Changed status",
    "titles": "Changed title",
    "texts": "Changed text",
    "looks": "Changed look",
    "ranks": "Shifts in rank",
    "new_links": "New links",
    "gone_links": "Links that are gone",
    "unreached_pages": "Pages that one crawl did not reach",
    "uncompared_links": "Links on pages that one crawl did not read",
}
