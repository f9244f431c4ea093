"""Undo a Content-Encoding without ever holding much more than the limit."""

from __future__ import annotations

import contextlib
import struct
import zlib

import brotli

ACCEPTED = "gzip, deflate, br"
_GZIP = b"\x1f\x8b"
#: The values of zlib's `wbits` for deflate data with each wrapper.
_GZIP_WINDOW, _ZLIB_WINDOW, _RAW_WINDOW = 31, 15, -15


def decode(body: bytes, encodings: str, most: int) -> bytes:
    """The decoded body, or more than `most` bytes of its start. Raises ValueError if damaged."""
    for name in reversed(encodings.lower().replace(" ", "").split(",")):
        if not body:
            break
        try:
            if name in ("gzip", "x-gzip"):
                body = _gunzip(body, most)
            elif name == "deflate":
                # The standard asks for a zlib wrapper, but browsers also take it without one.
                wrapped = body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
                body = _inflate(body, _ZLIB_WINDOW if wrapped else _RAW_WINDOW, most)[0]
            elif name == "br":
                body = _unbrotli(body, most)
            elif name in ("zstd", "compress"):
                raise ValueError(f"the body is encoded as {name}, which was not asked for")
            # Browsers pass over other names, such as "none" and "utf-8".
        except (zlib.error, brotli.error, EOFError) as error:
            raise ValueError(f"the {name} body is damaged: {error}") from None
        if len(body) > most:
            break
    return body


def _inflate(data: bytes, window: int, most: int) -> tuple[bytes, bytes]:
    inflater = zlib.decompressobj(window)
    plain = inflater.decompress(data, most + 1)
    if not inflater.eof and len(plain) <= most and not _lacks_only_trailer(inflater, window, plain):
        raise EOFError("it ends early")
    return plain, inflater.unused_data


def _lacks_only_trailer(inflater: zlib._Decompress, window: int, plain: bytes) -> bool:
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


def _gunzip(data: bytes, most: int) -> bytes:
    """Further members count; other bytes after the end do not."""
    first, data = _inflate(data, _GZIP_WINDOW, most)
    members, size = [first], len(first)
    while data.startswith(_GZIP) and size <= most:
        if len(members) > 1000:  # each member costs a copy of the rest
            raise EOFError("it has over 1000 members")
        member, data = _inflate(data, _GZIP_WINDOW, most - size)
        members.append(member)
        size += len(member)
    return b"".join(members)


def _unbrotli(data: bytes, most: int) -> bytes:
    decoder = brotli.Decompressor()
    plain: bytes = decoder.process(data, output_buffer_limit=most + 1)
    if not decoder.is_finished() and len(plain) <= most:
        raise EOFError("it ends early")
    return plain
