"""Fixed bounds on what a site, a handler or a command can make a crawl do.

docs/promises.md says what happens past each. Times are in seconds.
"""

# Pages
REDIRECTS = 20  # in one chain
COOKIE_ROUNDS = 3  # times round a cycle of redirects that changes cookies, or reloads
COOKIE_BYTES = 8192
COOKIES_PER_SITE = 300
URL_LENGTH = 8192
SEGMENT_REPEATS = 8  # of one segment in a URL's path
LINKS_PER_PAGE = 100_000
TEXT_LENGTH = 1000  # of a title or a link's text, in characters

# Hosts
ROBOTS_BYTES = 1024 * 1024
ROBOTS_REDIRECTS = 10
ROBOTS_LIFETIME = 24 * 3600.0
CRAWL_DELAY = 600.0
IDLE_SECONDS = CRAWL_DELAY  # after which a worker forgets a site that it has no job for
RETRY_AFTER = 7200.0
FAILURES_IN_A_ROW = 30  # on a host that has served no page
FAILURES_WHILE_UP = 1000  # in a row, on a host that still serves an earlier page

# The processor time that a user's patterns may take. PATTERN_SECONDS is the limit for one URL, and
# the size of a reserve to which each URL adds PATTERN_SECONDS_PER_URL.
PATTERN_SECONDS = 2.0
PATTERN_SECONDS_PER_URL = 0.005

# Outside links, resources and sitemaps
RESOURCE_BYTES = 256 * 1024  # of a resource that is neither read nor kept
CHECKED_BYTES = 64 * 1024  # of an outside link's body, after which its transfer is cut
SITEMAP_BYTES = 100 * 1024 * 1024
SITEMAP_URLS = 500_000
SITEMAP_NESTING = 10

# Renders
SCREENSHOT_HEIGHT = 8000  # in pixels
SETTLE_SECONDS = 5.0  # the wait for a page's scripts and requests, once it has loaded
ERRORS_PER_PAGE = 50  # script errors, and as many failed requests
VIEWPORT_SIDE = 4000  # in pixels
ACTIONS_PER_TASK = 100

# Handlers
TASK_BYTES = 1024 * 1024
RECORD_BYTES = 64 * 1024 * 1024
POSTPONEMENTS = 100  # times that one task's handler may raise `Retry`
RATE_LIMITED = 10  # times that one task waits out a limit without using an attempt
OUTPUT_CHARACTERS = 100_000  # that one call of a handler prints and logs
YIELDS = 1_000_000  # from one call of a handler

# Commands to a running crawl
RULES = 200
PATTERN_LENGTH = 500
URLS_ADDED = 1000  # by one command
COMMAND_BYTES = 1024 * 1024
