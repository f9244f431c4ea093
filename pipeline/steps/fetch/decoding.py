"""Undo a Content-Encoding without ever holding much more than the limit."""

from __future__ import annotations

import contextlib
import struct
import zlib
from typing import Any

import brotli

ACCEPTED = "gzip, deflate, br"
_GZIP = b"\x1f\x8b"
_MAX_MEMBERS = 1000  # of a gzip body, since each costs a copy of the rest
#: The values of zlib's `wbits` for deflate data with each wrapper.
_GZIP_WINDOW, _ZLIB_WINDOW, _RAW_WINDOW = 31, 15, -15


def decode(body: bytes, encodings: str, max_bytes: int) -> bytes:
    """Return the decoded body, or only its start if that is already longer than `max_bytes`.

    Raises ValueError if the body is damaged.
    """
    for name in reversed(encodings.lower().replace(" ", "").split(",")):
        if not body:
            break
        try:
            if name in ("gzip", "x-gzip"):
                body = _gunzip(body, max_bytes)
            elif name == "deflate":
                # The standard asks for a zlib wrapper, but browsers also take it without one.
                wrapped = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
                body = _inflate(body, _ZLIB_WINDOW if wrapped else _RAW_WINDOW, max_bytes)[0]
            elif name == "br":
                body = _unbrotli(body, max_bytes)
            elif name in ("zstd", "compress"):
                raise ValueError(f"the body is encoded as {name}, which was not asked for")
            # Browsers pass over other names, such as "none" and "utf-8".
        except (zlib.error, brotli.error, EOFError) as error:
            raise ValueError(f"the {name} body is damaged: {error}") from None
        if len(body) > max_bytes:
            break
    return body


def _inflate(data: bytes, window: int, max_bytes: int) -> tuple[bytes, bytes]:
    """Return the content of one deflate stream, and the bytes that follow the stream."""
    inflater = zlib.decompressobj(window)
    plain = inflater.decompress(data, max_bytes + 1)
    is_unfinished = not inflater.eof and len(plain) <= max_bytes
    if is_unfinished and not _lacks_only_trailer(inflater, window, plain):
        raise EOFError("it ends early")
    return plain, inflater.unused_data


def _lacks_only_trailer(inflater: Any, window: int, plain: bytes) -> bool:
    """Return whether the trailer that belongs to `plain`, or the end of it, completes the stream.

    zlib does not tell whether it has seen the last block, so this is how to find out.
    """
    if window == _RAW_WINDOW:
        return False
    if window == _GZIP_WINDOW:
        trailer = struct.pack("<II", zlib.crc32(plain), len(plain) % 2**32)
    else:
        trailer = struct.pack(">I", zlib.adler32(plain))
    for received in range(len(trailer)):
        trial = inflater.copy()
        with contextlib.suppress(zlib.error):
            if not trial.decompress(trailer[received:]) and trial.eof:
                return True
    return False


def _gunzip(data: bytes, max_bytes: int) -> bytes:
    """Return the content of all gzip members in `data`. Other bytes after them are ignored."""
    first, data = _inflate(data, _GZIP_WINDOW, max_bytes)
    members = [first]
    size = len(first)
    while data.startswith(_GZIP) and size <= max_bytes:
        if len(members) > _MAX_MEMBERS:
            raise EOFError(f"it has over {_MAX_MEMBERS} members")
        member, data = _inflate(data, _GZIP_WINDOW, max_bytes - size)
        members.append(member)
        size += len(member)
    return b"".join(members)


def _unbrotli(data: bytes, max_bytes: int) -> bytes:
    decoder = brotli.Decompressor()
    plain: bytes = decoder.process(data, output_buffer_limit=max_bytes + 1)
    if not decoder.is_finished() and len(plain) <= max_bytes:
        raise EOFError("it ends early")
    return plain
