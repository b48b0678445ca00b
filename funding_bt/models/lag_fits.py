"""Least-squares fits of the two proxies, for many windows at once, from their lag products.

`products[i]` is Σ v·vᵀ for v = (x[t], x[t−1], …, x[t−T]) over `rows[i]` rows. Both fits give the
weights of lags 1 to T and the residual variance, which is NaN where no degree of freedom is left.
"""

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, compiled, inlined
from funding_bt.models.gaussian import EXACT_FIT, FEWEST_ROWS

DECAYS = np.linspace(0.001, 0.999, 120)

# Directions with less than this share of the largest variance count as absent.
RANK_TOLERANCE = 1e-11
_DOUBTFUL_PIVOT = 1e-7
_LANES = 64


def fit_recurrent(products: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Weights β·α^(k−1): the best α of `DECAYS`, and β by least squares."""
    weights, residual = _best_decay(products, DECAYS)
    return weights, _variance(products, residual, rows, rows - 2)


def fit_attention(products: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Free weights, of minimum norm where the rows do not determine them."""
    weights, residual, doubtful = _cholesky_solve(products, _LANES)
    rank = np.full(len(rows), weights.shape[1])
    if doubtful.any():
        hard = products[doubtful]
        spectrum, basis = np.linalg.eigh(hard[:, 1:, 1:])
        present = spectrum > RANK_TOLERANCE * np.abs(spectrum[:, -1:])
        along = np.einsum("nkj,nk->nj", basis, hard[:, 0, 1:])
        solved = np.divide(along, spectrum, out=np.zeros_like(along), where=present)
        weights[doubtful] = np.einsum("nkj,nj->nk", basis, solved)
        residual[doubtful] = hard[:, 0, 0] - (along * solved).sum(axis=1)
        rank[doubtful] = present.sum(axis=1)
    return weights, _variance(products, residual, rows, rows - rank)


def _variance(products: Floats, residual: Floats, rows: Ints, freedom: Ints) -> Floats:
    residual = np.where(residual > EXACT_FIT * np.abs(products[:, 0, 0]), residual, 0.0)
    enough = (rows >= FEWEST_ROWS) & (freedom > 0)
    return np.asarray(np.divide(residual, freedom, out=np.full(len(rows), np.nan), where=enough))


@compiled
def _best_decay(products: Floats, decays: Floats) -> tuple[Floats, Floats]:
    """With h = Σ α^(k−1)·x[t−k], both h·y and h·h are polynomials in α."""
    size, lags = len(products), products.shape[1] - 1
    weights, residual = np.empty((size, lags)), np.empty(size)
    with_outcome, diagonals = np.zeros(lags + 3), np.zeros(2 * lags + 2)
    cross, gain = np.empty(len(decays)), np.empty(len(decays))
    for i in range(size):
        for a in range(lags):
            with_outcome[a] = products[i, 0, a + 1]
        for power in range(2 * lags - 1):
            total = 0.0
            for a in range(max(0, power - lags + 1), (power + 1) // 2):
                total += products[i, np.uint64(a + 1), np.uint64(power - a + 1)]
            middle = 0.0 if power % 2 else products[i, power // 2 + 1, power // 2 + 1]
            diagonals[power] = 2 * total + middle
        _evaluate(with_outcome, decays, cross)
        _evaluate(diagonals, decays, gain)
        for d in range(len(decays)):
            gain[d] = cross[d] / gain[d] if gain[d] > 0 else 0.0
        best, explained = 0, 0.0
        for d in range(len(decays)):
            # The margin settles ties, as with one lag, for the smallest α rather than by rounding.
            if gain[d] * cross[d] > explained * (1 + EXACT_FIT):
                best, explained = d, gain[d] * cross[d]
        weight = gain[best]
        for k in range(lags):
            weights[i, k] = weight
            weight *= decays[best]
        residual[i] = products[i, 0, 0] - explained
    return weights, residual


@inlined
def _evaluate(terms: Floats, at: Floats, out: Floats) -> None:
    """A polynomial by Horner's rule, four terms a pass. `terms` ends in three zeros."""
    for d in range(len(out)):
        out[d] = 0.0
    for k in range(len(terms) // 4 * 4 - 4, -1, -4):
        a, b, c, e = terms[k], terms[k + 1], terms[k + 2], terms[k + 3]
        for d in range(len(out)):
            out[d] = a + at[d] * (b + at[d] * (c + at[d] * (e + at[d] * out[d])))


@compiled
def _cholesky_solve(products: Floats, lanes: int) -> tuple[Floats, Floats, Bools]:
    """Solve the normal equations, and flag those too near singular to trust.

    The innermost loops run across `lanes` windows, so that they vectorise. The variables are
    reversed: with the outcome last, the factor's last row is the forward solution and its last
    pivot the SSE.
    """
    size, width = products.shape[0], products.shape[1]
    lags = width - 1
    weights, residual = np.empty((size, lags)), np.empty(size)
    doubtful = np.zeros(size, np.bool_)
    factor = np.empty((width, width, lanes))
    inverse, entry = np.empty((width, lanes)), np.empty(lanes)
    for first in range(0, size, lanes):
        used = min(lanes, size - first)
        for a in range(width):
            for lane in range(lanes):
                window = first + min(lane, used - 1)
                for b in range(a + 1):
                    factor[a, b, lane] = products[window, lags - a, np.uint64(lags - b)]
            for b in range(a + 1):
                _eliminate(factor, a, b, entry)
                if b < a:
                    for lane in range(lanes):
                        factor[a, b, lane] = entry[lane] * inverse[b, lane]
            for lane in range(lanes):
                inverse[a, lane] = 1 / np.sqrt(entry[lane])
            for lane in range(used if a < lags else 0):
                total = max(factor[a, a, lane], products[first + lane, 1, 1])
                if not entry[lane] > _DOUBTFUL_PIVOT * total:
                    doubtful[first + lane] = True
        for lane in range(used):
            residual[first + lane] = entry[lane]
        for a in range(lags - 1, -1, -1):
            for lane in range(lanes):
                entry[lane] = factor[lags, a, lane] * inverse[a, lane]
            for b in range(a):
                for lane in range(lanes):
                    factor[lags, b, lane] -= factor[a, b, lane] * entry[lane]
            for lane in range(used):
                weights[first + lane, lags - 1 - a] = entry[lane]
    return weights, residual, doubtful


@inlined
def _eliminate(factor: Floats, a: int, b: int, entry: Floats) -> None:
    """entry = factor[a, b] − Σ factor[a, k]·factor[b, k] over k < b, four terms a pass."""
    for lane in range(len(entry)):
        entry[lane] = factor[a, b, lane]
    for k in range(0, b - 3, 4):
        for lane in range(len(entry)):
            entry[lane] -= (
                factor[a, k, lane] * factor[b, k, lane]
                + factor[a, k + 1, lane] * factor[b, k + 1, lane]
                + factor[a, k + 2, lane] * factor[b, k + 2, lane]
                + factor[a, k + 3, lane] * factor[b, k + 3, lane]
            )
    for k in range(b - b % 4, b):
        for lane in range(len(entry)):
            entry[lane] -= factor[a, k, lane] * factor[b, k, lane]
