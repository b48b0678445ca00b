"""The loop behind every exponentially weighted mean in the model."""

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import in_place
from funding_bt.models.adaptive._kernels.network import Singles


@in_place
def fill_running_means(
    values: Singles,
    weight: Ints,
    group: Ints,
    gains: Floats,
    means: Floats,
    totals: Floats,
    out: Singles,
) -> None:
    """Write each group's means as they stand before each step, then update them with it.

    `values` is (series, steps) and `out` (series, half-lives, steps). `gains[w]` holds the share
    by which a step of weight w moves the mean at each half-life. `means` (groups, half-lives,
    series) and `totals` (the weight that each group has seen) are updated in place.
    """
    for i in range(values.shape[1]):
        member, size = np.uint64(group[i]), np.uint64(weight[i])
        totals[member] += weight[i]
        plain_average = weight[i] / max(totals[member], 1.0)
        for k in range(gains.shape[1]):
            gain = max(gains[size, k], plain_average)
            for j in range(values.shape[0]):
                out[j, k, i] = mean = means[member, k, j]
                means[member, k, j] = mean + gain * (values[j, i] - mean)
