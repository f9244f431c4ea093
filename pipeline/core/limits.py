"""Fixed bounds on what a site can make a crawl do. docs/promises.md says what happens past each."""

REDIRECTS = 20
COOKIE_ROUNDS = 3
COOKIE_BYTES = 8192
COOKIES_PER_SITE = 300
URL_LENGTH = 8192
SEGMENT_REPEATS = 8
LINKS_PER_PAGE = 100_000
TEXT_LENGTH = 1000

ROBOTS_BYTES = 1024 * 1024
ROBOTS_REDIRECTS = 10
ROBOTS_LIFETIME = 24 * 3600.0
CRAWL_DELAY = 600.0
RETRY_AFTER = 7200.0
FAILURES_IN_A_ROW = 30  # on a host that has served no page
FAILURES_WHILE_UP = 1000  # in a row, on a host that still serves an earlier page
PATTERN_SECONDS = 2.0  # of processor time: for one URL, and as a reserve that each URL refills
PATTERN_SECONDS_PER_URL = 0.005

CHECKED_BYTES = 64 * 1024  # of an outside link's body, after which its transfer is cut
SITEMAP_BYTES = 100 * 1024 * 1024
SITEMAP_URLS = 500_000
SITEMAP_NESTING = 10

SCREENSHOT_HEIGHT = 8000
SETTLE_SECONDS = 5.0

TASK_BYTES = 1024 * 1024
RECORD_BYTES = 64 * 1024 * 1024
POSTPONEMENTS = 100
RATE_LIMITED = 10  # times that one task waits out a limit without using an attempt
YIELDS = 1_000_000

RULES = 200
PATTERN_LENGTH = 500
URLS_ADDED = 1000  # by one command
COMMAND_BYTES = 1024 * 1024
