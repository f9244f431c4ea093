"""What a chain of pages, huge pages and a slow crawl cost."""

import psutil

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, steady_rate, timed
from benchmarks.sites import free_port, generated, nginx, scratch, served

CHAIN, HOSTS, SLOW_PAGES = 600, 80, 240


def chain() -> None:
    """Each page is found only on the one before."""
    with scratch() as root, scratch() as out:
        for n in range(CHAIN):
            html = f"<title>Part {n}</title><a href=/{min(n + 1, CHAIN - 1)}.html>Next</a>"
            (root / f"{n or 'index'}.html").write_text(html)
        with served(root) as [seed]:
            timed([*WAVECRAWL, seed, *UNPACED, "--out", str(out)])
        expect("Wavecrawl", len(column(out, "pages", "title")), CHAIN)
        print(f"A chain: {steady_rate(out):,.0f} pages/s")


def huge_pages() -> None:
    addresses, port = [f"127.0.1.{n + 1}" for n in range(HOSTS)], free_port()
    sizes: list[int] = []

    def note(processes: list[psutil.Process]) -> None:
        sizes.append(sum(process.memory_info().rss for process in processes))

    with scratch() as root, scratch() as out, nginx(root, addresses, port):
        (root / "index.html").write_text("<title>Huge</title>" + f"<p>{'word ' * 2000}" * 4000)
        seeds = [f"http://{address}:{port}/" for address in addresses]
        timed([*WAVECRAWL, *seeds, *UNPACED, "--out", str(out)], note)
        expect("Wavecrawl", len(column(out, "bodies", "url")), HOSTS)
    print(f"{HOSTS} hosts with 40 MB each: a peak of {max(sizes) / 1e9:.1f} GB")


def slow_crawl() -> None:
    written: dict[int, int] = {}

    def note(processes: list[psutil.Process]) -> None:
        written.update((process.pid, process.io_counters().write_bytes) for process in processes)

    with generated(SLOW_PAGES, hosts=1) as urls, scratch() as out:
        timed([*WAVECRAWL, urls[0], "--render", "none", "--out", str(out)], note)
        expect("Wavecrawl", len(column(out, "bodies", "url")), SLOW_PAGES)
        kept = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    print(f"At the default pace: {sum(written.values()) / kept:.1f} bytes written for each kept")


if __name__ == "__main__":
    chain()
    huge_pages()
    slow_crawl()
