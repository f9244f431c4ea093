"""Tell from a response's headers how much of its body a crawl for links has a use for."""

from __future__ import annotations

import codecs
import enum
import re

from pipeline.core.messages import Headers
from pipeline.steps.extract.markup import media_type


class BodyKind(enum.Enum):
    """Says what a body is to a crawl, and so what happens if it is long."""

    TEXT = enum.auto()  # It may hold links, so missing a part of it is an error.
    DOCUMENT = enum.auto()  # An image, a PDF or the like, which is kept if it fits.
    OPAQUE = enum.auto()  # A video, an archive or the like, whose headers are enough.


_TEXT_TYPE = re.compile(r"text/.*|application/(.*[+-])?(xml|(nd)?json|yaml|(java|ecma)script)")
#: These say that the body is a file, and no more.
_GENERIC_TYPE = re.compile(r"\w+/(x-)?(octet-stream|binary|(force-)?download)")
_OPAQUE_TYPE = re.compile(
    r"(video|audio|font|model)/.*|application/(x-|vnd\.)?("
    r"ogg|mp4|mxf|matroska|rn-realmedia|ms-asf|shockwave-flash"
    r"|zip|gzip|tar|gtar|bzip2?|xz|lzip|lzma|lz4|zstd|rar|compress|cpio|.*compressed|.*archive"
    r"|iso9660-image|cd-image|.*disk-?image|qemu-disk|virtualbox-.*"
    r"|msi|ms-installer|msdownload|msdos-program|dosexec|.*executable|sharedlib|appimage"
    r"|deb|debian.*-package|rpm|redhat-package-manager|apple\.installer\+xml"
    r"|wasm|sqlite3|hdf5?|netcdf|apache\.parquet)"
)
#: Servers send these for any file that they do not know.
_DEFAULT_TYPES = ("text/plain", "*/*", "unknown/unknown", "application/unknown")
_EXTENSIONS = {
    BodyKind.TEXT: "html htm xhtml xml rss atom json txt csv tsv md",
    BodyKind.DOCUMENT: "pdf jpg jpeg png gif webp avif svg bmp tif tiff ico",
    BodyKind.OPAQUE: """
        mp4 m4v mov mkv webm avi wmv flv mpg mpeg ogv 3gp m2ts
        mp3 m4a m4b aac wav flac ogg oga opus wma aif aiff
        zip tar gz tgz bz2 tbz2 xz txz zst lz4 lzma 7z rar cab jar war whl
        iso img dmg vhd vhdx vmdk vdi qcow2 ova
        exe msi msix pkg deb rpm apk ipa appimage bin dll wasm
    """,
}
_KIND_OF_EXTENSION = {name: kind for kind, names in _EXTENSIONS.items() for name in names.split()}
SNIFFED_BYTES = 1024


def body_kind(url: str, headers: Headers, start: bytes = b"") -> BodyKind:
    """Classify a body by its Content-Type, and by the URL's extension where that says little.

    `start` is what has arrived of the body. It only tells a file that is mislabelled as HTML
    from a page about that file.
    """
    content_type = media_type(headers) or ""
    file_name = url.partition("?")[0].rpartition("/")[2].lower()
    _, dot, extension = file_name.rpartition(".")
    named_kind = _KIND_OF_EXTENSION.get(extension) if dot else None
    if content_type == "text/html":
        if named_kind is not BodyKind.OPAQUE:
            return BodyKind.TEXT
        is_binary = "content-encoding" not in headers and _is_binary(start)
        return BodyKind.OPAQUE if is_binary else BodyKind.DOCUMENT
    if _OPAQUE_TYPE.fullmatch(content_type):
        return BodyKind.OPAQUE
    if _GENERIC_TYPE.fullmatch(content_type):
        return named_kind or BodyKind.OPAQUE
    if content_type in _DEFAULT_TYPES or "/" not in content_type:
        return named_kind or BodyKind.TEXT
    if _TEXT_TYPE.fullmatch(content_type):
        return BodyKind.TEXT
    return BodyKind.OPAQUE if named_kind is BodyKind.OPAQUE else BodyKind.DOCUMENT


def _is_binary(start: bytes) -> bool:
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return b"\0" in start[:SNIFFED_BYTES] and not is_utf16
