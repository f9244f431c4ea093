"""This module estimates how alike texts are, and finds those that are nearly the same.

The measure is the Jaccard similarity of their runs of three words, from MinHash sketches. A sketch
sorts a text's hashed runs into bins, and keeps the smallest hash in each bin (one-permutation
hashing).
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

_BINS = 256
_BAND = 8  # two texts are compared only if they agree in this many adjacent bins
_EMPTY = np.uint32(0xFFFFFFFF)
_MIN_BINS = 20  # texts that fill fewer are too short to be called alike
_TEMPLATE_PAGES = 10  # a smaller site does not show what its template is
_PAIRS_AT_ONCE = 20_000
_MIX = np.uint64(0x9E3779B97F4A7C15)
#: These scripts have no spaces between words, so each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"


def sketch(texts: pa.Array) -> tuple[list[tuple[str, int]], Sketches]:
    """Return each text's hash with its number of words, and each text's sketch."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(texts, _UNSPACED, r" \0 ")
        split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts))
    else:  # which is quicker
        split = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts))
    distinct = split.flatten().dictionary_encode()
    words = fingerprints(distinct.dictionary.to_pylist())[distinct.indices.to_numpy()]
    lengths = pc.list_value_length(split).to_numpy()  # an empty text has one empty word
    owner = np.repeat(np.arange(len(texts)), lengths)
    starts = np.cumsum(lengths) - lengths
    # A text's hash is a sum over its words, each weighted by its position so that order counts.
    placed = words * (2 * (np.arange(len(words)) - starts[owner]) + 1).astype(np.uint64)
    hashes = np.add.reduceat(placed ^ (placed >> np.uint64(29)), starts) if len(texts) else placed

    runs = ((words[:-2] * _MIX ^ words[1:-1]) * _MIX ^ words[2:]) * _MIX
    whole = owner[:-2] == owner[2:]  # the other runs reach from one text into the next
    runs, owner = runs[whole], owner[2:][whole]
    sketches = np.full(len(texts) * _BINS, _EMPTY)
    bins = owner * _BINS + (runs >> np.uint64(56)).astype(np.int64)
    np.minimum.at(sketches, bins, (runs >> np.uint64(24)).astype(np.uint32))
    digests = [
        (f"{digest:016x}", n) for digest, n in zip(hashes.tolist(), lengths.tolist(), strict=True)
    ]
    return digests, sketches.reshape(-1, _BINS)


def similarity(one: Sketches, other: Sketches, min_bins: int = 1) -> npt.NDArray[np.float64]:
    """Return the similarity of each row of `one` to the same row of `other`, from 0 to 1.

    Two rows that fill fewer than `min_bins` between them get 0.
    """
    used = (one != _EMPTY) | (other != _EMPTY)
    bins = used.sum(axis=1)
    return np.where(bins >= min_bins, ((one == other) & used).sum(axis=1) / np.maximum(bins, 1), 0)


def near_pairs(sketches: Sketches) -> tuple[Rows, Rows, npt.NDArray[np.float64]]:
    """Return the rows that have a near twin, the nearest twin of each, and their similarity."""
    sketches = _without_template(sketches)
    codes = np.unique(np.concatenate([[], *_candidates(sketches)]).astype(np.int64))
    one, other = np.divmod(codes, max(len(sketches), 1))
    scores = np.zeros(len(codes))
    for start in range(0, len(codes), _PAIRS_AT_ONCE):
        batch = slice(start, start + _PAIRS_AT_ONCE)
        scores[batch] = similarity(sketches[one[batch]], sketches[other[batch]], _MIN_BINS)
    near = scores >= NEAR
    # Take each pair in both directions, and then keep each text's best.
    one, other = np.append(one[near], other[near]), np.append(other[near], one[near])
    scores = np.tile(scores[near], 2)
    order = np.lexsort((other, -scores, one))
    best = order[np.diff(one[order], prepend=-1) != 0]
    return one[best], other[best], scores[best]


def _without_template(sketches: Sketches) -> Sketches:
    """Empty the bins that hold the same run on most of the site's pages, as those tell nothing.

    A page that has next to nothing else keeps them, since it is a copy of the others like it.
    """
    if len(sketches) < _TEMPLATE_PAGES:
        return sketches
    own = sketches.copy()
    for column in own.T:
        values, counts = np.unique(column[column != _EMPTY], return_counts=True)
        if len(values) and counts.max() > len(sketches) / 2:
            column[column == values[counts.argmax()]] = _EMPTY
    is_all_template = (own != _EMPTY).sum(axis=1) < _MIN_BINS // 2
    own[is_all_template] = sketches[is_all_template]
    return own


def _candidates(sketches: Sketches) -> Iterator[Rows]:
    """Yield the pairs of rows that agree in a whole band, each as `one * len(sketches) + other`.

    Among the rows that agree, each is paired only with the one before it and with the first, so a
    large group does not give a quadratic number of pairs.
    """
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
