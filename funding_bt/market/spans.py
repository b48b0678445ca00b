"""Sets of time as sorted, half-open spans of epoch seconds."""

from collections.abc import Iterable

import numpy as np

from funding_bt.arrays import Ints

Span = tuple[int, int]


def union(spans: Iterable[Span]) -> list[Span]:
    """Return the spans sorted, with those that touch or overlap joined."""
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def without(whole: Span, spans: Iterable[Span]) -> list[Span]:
    """Return the parts of `whole` that none of `spans` covers."""
    left, (start, end) = [], whole
    for taken, resumes in union(spans):
        left.append((start, min(taken, end)))
        start = max(start, resumes)
    return union([*left, (start, end)])


def covered(starts: Ints, ends: Ints) -> list[Span]:
    """Return the union of many spans, given as ascending arrays."""
    if not len(starts):
        return []
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    first, last = starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]
    return list(zip(first.tolist(), last.tolist(), strict=True))
