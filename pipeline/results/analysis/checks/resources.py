"""These checks look at what the pages load, and at how the server sends them."""

from __future__ import annotations

from collections import Counter

import pandas as pd

from pipeline.core import limits, urls
from pipeline.results.analysis.checks.registry import CannotCheck, check
from pipeline.results.analysis.checks.site import Site

_MAX_IMAGE_BYTES = 250_000  # below limits.RESOURCE_BYTES, so an image of unknown size is over it


@check(
    "script_errors",
    title="Script errors",
    advice="Open each page with the browser's console, and mend the script.",
    needs="render",
)
def script_errors(site: Site) -> pd.DataFrame:
    return _browser_errors(site, "script").rename(columns={"resource": "script"})


@check(
    "failed_requests",
    title="Requests that failed in the browser",
    advice="Restore each file or API, or take it out of the page.",
    needs="render",
)
def failed_requests(site: Site) -> pd.DataFrame:
    return _browser_errors(site, "request")


@check(
    "mixed_content",
    title="Secure pages that load over http",
    advice="Load each file over https, since browsers block the others or warn of them.",
    needs="response",
)
def mixed_content(site: Site) -> pd.DataFrame:
    has_https = site.pages.url.str.startswith("https:").any()
    insecure = [url for url in site.resources.kinds if has_https and url.startswith("http:")]
    uses = site.resources.uses(insecure).rename(columns={"url": "target"})
    # A browser loads no licence, feed or source of a quotation, which are of the kind "other".
    uses = uses[uses.source.str.startswith("https:").astype(bool) & (uses.kind != "other")]
    try:
        frames = site.listed("insecure_frames", ["target"]).rename(columns={"url": "source"})
        uses = pd.concat([uses, frames.assign(kind="frame", via=None)], ignore_index=True)
    except CannotCheck:
        site.skip(
            int(site.html_pages.url.str.startswith("https:").sum()), "have frames that are unknown"
        )
    return uses[["target", "kind", "source", "via"]].sort_values(["target", "source"])


@check(
    "heavy_images",
    title=f"Images over {_MAX_IMAGE_BYTES // 1000} kB",
    severity="warning",
    advice="Scale each image to the size at which it is shown, and save it as WebP or AVIF.",
    needs="response",
)
def heavy_images(site: Site) -> pd.DataFrame:
    sizes = {}
    for url, kind in site.resources.kinds.items():
        response = site.resources.response(url) if kind == "image" else None
        if response and (response["size"] is None or response["size"] > _MAX_IMAGE_BYTES):
            sizes[url] = response["size"]
    uses = site.resources.uses(sizes).rename(columns={"url": "target"})
    uses = uses.assign(size=uses.target.map(sizes).astype("Int64"))[["target", "size", "source"]]
    return uses.sort_values(["size", "target", "source"], ascending=[False, True, True])


@check(
    "images_without_alt",
    title="Images without alt text",
    severity="warning",
    advice='Describe each image in its alt attribute, or give it alt="" if it only decorates.',
)
def images_without_alt(site: Site) -> pd.DataFrame:
    images = site.listed("images_without_alt", ["image"]).drop_duplicates()
    return images.assign(image=images.image.map(lambda src: src[: limits.TEXT_LENGTH]))


@check(
    "security_headers",
    title="Missing security headers",
    severity="warning",
    advice="Have the server send each header with every page.",
)
def security_headers(site: Site) -> pd.DataFrame:
    facts = site.parsed.facts
    counts, examples = Counter[tuple[str, str]](), dict[tuple[str, str], str]()
    for url, names in zip(facts.url, facts.missing_headers, strict=True):
        origin = urls.origin_of(url)
        for name in names:
            counts[origin, name] += 1
            examples.setdefault((origin, name), url)
    rows = [(key[1].title(), count, examples[key]) for key, count in sorted(counts.items())]
    return pd.DataFrame(rows, columns=["header", "pages", "example"])


def _browser_errors(site: Site, kind: str) -> pd.DataFrame:
    if not site.pages.screenshot.notna().any():
        raise CannotCheck(
            "No page was rendered, so script errors and failed requests are not found."
        )
    errors = site.table("browser_errors", ["url", "resource", "message"], kind=kind)
    return errors.sort_values(["resource", "message", "url"])
