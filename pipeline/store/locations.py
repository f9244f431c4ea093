"""Open a folder by its path or its URL."""

from __future__ import annotations

import os

from pipeline.core.errors import InputError
from pipeline.store.files import Files


def files_at(place: str | os.PathLike[str]) -> Files:
    """Return the folder at a path or an s3:// URL. Only the latter imports the S3 libraries."""
    place = os.fspath(place)
    scheme, is_url, rest = place.partition("://")
    if not is_url:
        from pipeline.store.disk import Disk

        return Disk(place)
    bucket = rest.partition("/")[0]
    if scheme.lower() != "s3" or not bucket:
        raise InputError("a crawl folder is a path on this machine, or s3://BUCKET/FOLDER")
    if "@" in rest and ":" in rest.partition("@")[0]:
        raise InputError("give S3 credentials in the AWS_* variables or files, not in the URL")
    from pipeline.store.bucket import Bucket

    return Bucket("/".join(filter(None, rest.split("/"))))
