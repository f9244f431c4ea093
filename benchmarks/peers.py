"""peers.py NAME SEED... [flags of `run`]: Scrapy or Crawlee, writing Wavecrawl's tables.

Each is set up as an experienced user would for speed: no cache, no logging, results kept in
memory and written once. Run it with a Python that has the peer installed, and pyarrow.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

PAGES = pa.schema(
    [
        ("url", "string"),
        ("status", "int16"),
        *((c, "string") for c in ("error", "title", "redirect_to")),
    ]
)
CHROMIUM_FLAGS = [
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
]


class Tables:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.seen = args, set(args.seeds)
        self.hosts = {urlsplit(seed).netloc for seed in args.seeds}
        self.pages: dict[str, dict[str, Any]] = {}
        self.links: dict[str, Sequence[str]] = {}
        self.renders: dict[str, str] = {}

    def add(
        self,
        url: str,
        status: int | None = None,
        title: str | None = None,
        targets: Sequence[str] = (),
        error: str | None = None,
    ) -> list[str]:
        """Record a page; return its links that are new and in scope."""
        self.pages[url] = {"url": url, "status": status, "title": title, "error": error}
        self.links[url] = targets
        new = [
            t for t in dict.fromkeys(targets) if t not in self.seen and t.startswith("http://127.")
        ]
        new = [t for t in new if self.args.scope == "any" or urlsplit(t).netloc in self.hosts]
        self.seen.update(new)
        return new

    def write(self) -> None:
        edges = [(source, target) for source, targets in self.links.items() for target in targets]
        tables = {
            "pages": pa.Table.from_pylist(list(self.pages.values()), PAGES),
            "links": pa.table({"source": [e[0] for e in edges], "target": [e[1] for e in edges]}),
            "renders": pa.table(
                {"url": list(self.renders), "screenshot": list(self.renders.values())}
            ),
        }
        for name, table in tables.items():
            (self.args.out / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(table, self.args.out / name / "all.parquet")


def scrapy_crawl(args: argparse.Namespace, tables: Tables) -> None:
    import scrapy
    from scrapy.crawler import CrawlerProcess

    class Spider(scrapy.Spider):  # type: ignore[misc]
        name = "peer"

        async def start(self) -> AsyncIterator[Any]:
            for seed in args.seeds:
                yield self.request(seed)

        def request(self, url: str) -> Any:
            return scrapy.Request(url, errback=self.failed, dont_filter=True)

        def parse(self, response: Any) -> Iterator[Any]:
            html = isinstance(response, scrapy.http.HtmlResponse)
            hrefs = response.xpath("//a/@href").getall() if html else []
            title = response.xpath("//title/text()").get() if html else None
            targets = [response.urljoin(href).partition("#")[0] for href in hrefs]
            yield from map(self.request, tables.add(response.url, response.status, title, targets))

        def failed(self, failure: Any) -> None:
            tables.add(failure.request.url, error=repr(failure.value))

    process = CrawlerProcess(
        {
            "LOG_LEVEL": "ERROR",
            "CONCURRENT_REQUESTS": 64,
            "CONCURRENT_REQUESTS_PER_DOMAIN": args.per_host,
            "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
            "DOWNLOAD_TIMEOUT": args.timeout,
            "ROBOTSTXT_OBEY": True,
            "HTTPERROR_ALLOWED_CODES": [404],
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
        }
    )
    process.crawl(Spider)
    process.start()


async def crawlee_crawl(args: argparse.Namespace, tables: Tables) -> None:
    from crawlee import ConcurrencySettings, crawlers
    from crawlee.storage_clients import MemoryStorageClient

    slots = 64 if args.render == "none" else 4
    common = {
        "storage_client": MemoryStorageClient(),
        "configure_logging": False,
        "max_requests_per_crawl": args.max_pages,
        "request_handler_timeout": timedelta(seconds=args.timeout),
        "concurrency_settings": ConcurrencySettings(slots, slots, desired_concurrency=slots),
    }
    browser = {"browser_launch_options": {"executable_path": args.browser, "args": CHROMIUM_FLAGS}}
    if args.render == "none":
        crawler = crawlers.ParselCrawler(**common)
    else:
        viewport = {"viewport": {"width": 1024, "height": 768}}
        crawler = crawlers.PlaywrightCrawler(
            **common, **browser, browser_new_context_options=viewport, fingerprint_generator=None
        )
        (args.out / "shots").mkdir(parents=True, exist_ok=True)

    @crawler.router.default_handler  # type: ignore[untyped-decorator]
    async def handle(context: Any) -> None:
        url = context.request.url
        if args.render == "none":
            title = context.selector.xpath("//title/text()").get()
            targets = [
                urldefrag(urljoin(url, h)).url for h in context.selector.xpath("//a/@href").getall()
            ]
        else:
            title = await context.page.title()
            targets = await context.page.evaluate(
                "[...document.links].map(a => a.href.split('#')[0])"
            )
            tables.renders[url] = f"shots/{len(tables.renders)}.png"
            await context.page.screenshot(path=args.out / tables.renders[url])
        await context.add_requests(tables.add(url, 200, title, targets))

    await crawler.run(args.seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("peer", choices=["scrapy", "crawlee"])
    parser.add_argument("seeds", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    for flag, default in {
        "scope": "site",
        "render": "none",
        "browser": "",
        "per-host": 8,
        "timeout": 60,
    }.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    parser.add_argument("--max-pages", type=int)
    args, _ = parser.parse_known_args()
    tables = Tables(args)
    if args.peer == "scrapy":
        scrapy_crawl(args, tables)
    else:
        asyncio.run(crawlee_crawl(args, tables))
    tables.write()


if __name__ == "__main__":
    main()
