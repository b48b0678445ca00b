"""Least-squares fits of the two proxies, for many windows at once, from their lag products.

`products[i]` is Σ v·vᵀ for v = (x[t], x[t−1], …, x[t−T]) over `rows[i]` rows. Both fits give the
weights of lags 1 to T and the residual variance, which is NaN where no degree of freedom is left.
"""

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, compiled
from funding_bt.models.gaussian import EXACT_FIT, FEWEST_ROWS

DECAYS = np.linspace(0.001, 0.999, 120)

# Directions with less than this share of the largest variance count as absent.
RANK_TOLERANCE = 1e-11
_DOUBTFUL_PIVOT = 1e-7
_LANES = 32


def fit_recurrent(products: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Weights β·α^(k−1): the best α of `DECAYS`, and β by least squares."""
    powers = DECAYS ** np.arange(2 * products.shape[1] - 3)[:, None]
    weights, residual = _best_decay(products, powers)
    return weights, _variance(products, residual, rows, rows - 2)


def fit_attention(products: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Free weights, of minimum norm where the rows do not determine them."""
    weights, residual, doubtful = _cholesky_solve(products)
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
def _best_decay(products: Floats, powers: Floats) -> tuple[Floats, Floats]:
    """With h = Σ α^(k−1)·x[t−k], both h·y and h·h are polynomials in α."""
    size, lags, decays = len(products), products.shape[1] - 1, powers.shape[1]
    weights, residual = np.empty((size, lags)), np.empty(size)
    diagonals, cross, square = np.empty(2 * lags - 1), np.empty(decays), np.empty(decays)
    for i in range(size):
        diagonals[:] = 0.0
        for a in range(lags):
            shifted, row = diagonals[a:], products[i, a + 1, 1:]
            for b in range(lags):
                shifted[b] += row[b]
        _evaluate(products[i, 0, 1:], powers, cross)
        _evaluate(diagonals, powers, square)
        best, gain, explained = 0, 0.0, 0.0
        for d in range(decays):
            # The margin settles ties, as with one lag, for the smallest α rather than by rounding.
            if square[d] > 0 and cross[d] * cross[d] > explained * square[d] * (1 + EXACT_FIT):
                best, gain = d, cross[d] / square[d]
                explained = gain * cross[d]
        for k in range(lags):
            weights[i, k] = gain * powers[k, best]
        residual[i] = products[i, 0, 0] - explained
    return weights, residual


@compiled
def _evaluate(coefficients: Floats, powers: Floats, out: Floats) -> None:
    for d in range(len(out)):
        out[d] = 0.0
    for k in range(len(coefficients)):
        factor = coefficients[k]
        for d in range(len(out)):
            out[d] += factor * powers[k, d]


@compiled
def _cholesky_solve(products: Floats) -> tuple[Floats, Floats, Bools]:
    """Solve the normal equations, and flag those too near singular to trust.

    The innermost loops run across `_LANES` windows, so that they vectorise. With the outcome as
    the last variable, the factor's last row is the forward solution and its last pivot the SSE.
    """
    size, width = products.shape[0], products.shape[1]
    lags = width - 1
    weights, residual = np.empty((size, lags)), np.empty(size)
    doubtful = np.zeros(size, np.bool_)
    factor = np.empty((width, width, _LANES))
    inverse, entry = np.empty((width, _LANES)), np.empty(_LANES)
    for first in range(0, size, _LANES):
        used = min(_LANES, size - first)
        for a in range(width):
            # Reversed, the outcome comes last.
            for lane in range(_LANES):
                row = products[first + min(lane, used - 1), lags - a]
                for b in range(a + 1):
                    factor[a, b, lane] = row[lags - b]
        for a in range(width):
            for b in range(a + 1):
                for lane in range(_LANES):
                    entry[lane] = factor[a, b, lane]
                for k in range(b):
                    for lane in range(_LANES):
                        entry[lane] -= factor[a, k, lane] * factor[b, k, lane]
                if b < a:
                    for lane in range(_LANES):
                        factor[a, b, lane] = entry[lane] * inverse[b, lane]
            if a < lags:
                for lane in range(_LANES):
                    inverse[a, lane] = 1 / np.sqrt(entry[lane])
                for lane in range(used):
                    total = max(factor[a, a, lane], products[first + lane, 1, 1])
                    if not entry[lane] > _DOUBTFUL_PIVOT * total:
                        doubtful[first + lane] = True
        for lane in range(used):
            residual[first + lane] = entry[lane]
        for a in range(lags - 1, -1, -1):
            for lane in range(_LANES):
                entry[lane] = factor[lags, a, lane] * inverse[a, lane]
            for b in range(a):
                for lane in range(_LANES):
                    factor[lags, b, lane] -= factor[a, b, lane] * entry[lane]
            for lane in range(used):
                weights[first + lane, lags - 1 - a] = entry[lane]
    return weights, residual, doubtful
