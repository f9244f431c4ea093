"""How alike texts are: the Jaccard similarity of their runs of three words, from MinHash sketches.

A sketch sorts a text's hashed runs into bins and keeps the least of each (one-permutation hashing).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.messages import fingerprints

NEAR = 0.8
Sketches = npt.NDArray[np.uint32]
Rows = npt.NDArray[np.int64]

_BINS, _BAND = 256, 8
_EMPTY = np.uint32(0xFFFFFFFF)
_LEAST_BINS = 20  # with fewer to go by, texts are too short to be called alike
_TEMPLATE_PAGES = 10
_STEP = 20_000
_MIX = np.uint64(0x9E3779B97F4A7C15)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


def sketch(texts: pa.Array) -> tuple[list[tuple[str, int]], Sketches]:
    """With a hash of each text's words, and their number."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(texts, _UNSPACED, r" \0 ")
    split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts))
    distinct = split.flatten().dictionary_encode()
    words = fingerprints(distinct.dictionary.to_pylist())[distinct.indices.to_numpy()]
    lengths = pc.list_value_length(split).to_numpy()  # an empty text has one empty word
    owner = np.repeat(np.arange(len(texts)), lengths)
    starts = np.cumsum(lengths) - lengths
    placed = words * (2 * (np.arange(len(words)) - starts[owner]) + 1).astype(np.uint64)
    hashes = np.add.reduceat(placed ^ (placed >> np.uint64(29)), starts) if len(texts) else placed

    runs = ((words[:-2] * _MIX ^ words[1:-1]) * _MIX ^ words[2:]) * _MIX
    whole = owner[:-2] == owner[2:]
    runs, owner = runs[whole], owner[2:][whole]
    sketches = np.full(len(texts) * _BINS, _EMPTY)
    bins = owner * _BINS + (runs >> np.uint64(56)).astype(np.int64)
    np.minimum.at(sketches, bins, (runs >> np.uint64(24)).astype(np.uint32))
    marks = [(f"{mark:016x}", n) for mark, n in zip(hashes.tolist(), lengths.tolist(), strict=True)]
    return marks, sketches.reshape(-1, _BINS)


def similarity(one: Sketches, other: Sketches, least_bins: int = 1) -> npt.NDArray[np.float64]:
    """Row by row."""
    used = (one != _EMPTY) | (other != _EMPTY)
    bins = used.sum(axis=1)
    return np.where(
        bins >= least_bins, ((one == other) & used).sum(axis=1) / np.maximum(bins, 1), 0
    )


def near_pairs(sketches: Sketches) -> tuple[Rows, Rows, npt.NDArray[np.float64]]:
    """Each text that has a near twin, the nearest that was found, and their similarity."""
    sketches = _without_template(sketches)
    count, found = (
        len(sketches),
        np.unique(np.concatenate([[], *_candidates(sketches)]).astype(np.int64)),
    )
    one, other = np.divmod(found, max(count, 1))
    steps = (slice(at, at + _STEP) for at in range(0, len(found), _STEP))
    scores = np.concatenate(
        [[], *(similarity(sketches[one[s]], sketches[other[s]], _LEAST_BINS) for s in steps)]
    )
    near = scores >= NEAR
    one, other = np.append(one[near], other[near]), np.append(other[near], one[near])
    scores = np.tile(scores[near], 2)
    order = np.lexsort((other, -scores, one))
    best = order[np.diff(one[order], prepend=-1) != 0]
    return one[best], other[best], scores[best]


def _without_template(sketches: Sketches) -> Sketches:
    """A bin that falls to one run in most of a site's pages says nothing about any of them.

    A page with next to nothing else keeps them all: it is a copy of the others like it.
    """
    if len(sketches) < _TEMPLATE_PAGES:
        return sketches
    own = sketches.copy()
    for column in own.T:
        values, counts = np.unique(column[column != _EMPTY], return_counts=True)
        if len(values) and counts.max() > len(sketches) / 2:
            column[column == values[counts.argmax()]] = _EMPTY
    is_all_template = (own != _EMPTY).sum(axis=1) < _LEAST_BINS // 2
    own[is_all_template] = sketches[is_all_template]
    return own


def _candidates(sketches: Sketches) -> Iterator[Rows]:
    """Pairs that agree in a whole band of bins: each with the one before it, and with the first."""
    for at in range(0, _BINS, _BAND):
        band = sketches[:, at : at + _BAND]
        rows = np.flatnonzero((band != _EMPTY).any(axis=1))
        keys = np.zeros(len(rows), np.uint64)
        for column in band[rows].T:
            keys = (keys ^ column) * _MIX
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        later = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        for earlier in (later - 1, np.searchsorted(keys, keys[later])):
            yield rows[earlier] * len(sketches) + rows[later]
