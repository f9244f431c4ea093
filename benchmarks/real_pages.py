"""The Python manual on ten hosts, over TLS with HTTP/2 and gzip, where the costs differ."""

import gzip
import shutil

import trustme

from benchmarks.measure import UNPACED, WAVECRAWL, column, expect, timed
from benchmarks.sites import MANUAL, free_port, nginx, scratch

ADDRESSES = [f"127.0.1.{n + 1}" for n in range(10)]
MIN_PAGES = 500  # of each host


def main() -> None:
    authority, port = trustme.CA(), free_port()
    with scratch() as folder:
        shutil.copytree(MANUAL, root := folder / "site", ignore_dangling_symlinks=True)
        for file in list(root.rglob("*.html")):
            file.with_suffix(".html.gz").write_bytes(gzip.compress(file.read_bytes(), 6))
        authority.cert_pem.write_to_path(ca_file := folder / "ca.pem")
        issued = authority.issue_cert(*ADDRESSES).private_key_and_cert_chain_pem
        issued.write_to_path(tls := folder / "site.pem")
        seeds = [f"https://{address}:{port}/index.html" for address in ADDRESSES]
        with nginx(root, ADDRESSES, port, tls):
            for name, flags in {"Without bodies": ["--no-bodies"], "With bodies": []}.items():
                out = folder / name
                flags += [f"--ca-file={ca_file}", f"--out={out}"]
                seconds = timed([*WAVECRAWL, *seeds, *UNPACED, *flags])
                pages = len(column(out, "pages", "title"))
                expect("Wavecrawl", pages, MIN_PAGES * len(ADDRESSES))
                megabytes = column(out, "pages", "size").to_numpy().sum() / 1e6
                rates = f"{pages / seconds:,.0f} pages/s, {megabytes / seconds:,.0f} MB/s"
                print(f"{name}: {pages:,} pages and {megabytes:,.0f} MB at {rates}")


if __name__ == "__main__":
    main()
