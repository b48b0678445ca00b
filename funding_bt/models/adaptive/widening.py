"""An allowance for the networks' own error, which is greatest on a contract's extreme forecasts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from funding_bt.models.adaptive._kernels.network import Singles
from funding_bt.models.adaptive.steps import Steps, running_means

HALF_LIFE = 1400  # hours


def widening(
    steps: Steps,
    width: NDArray[Any],
    mean: NDArray[Any],
    if_narrow: float | Singles,
    if_large: float,
) -> Singles:
    """Return a factor for each band: above 1 if it is narrow, or its mean large, for this contract.

    The factor gains `if_narrow` as the width goes to zero, and `if_large` as the mean grows without
    bound. Both are measured against the contract's earlier forecasts.
    """
    root, size = np.sqrt(width, dtype=np.float32), np.abs(mean, dtype=np.float32)
    usual_root, usual_size = running_means([root, size], [HALF_LIFE], steps.weight)[:, 0]
    narrowness = np.maximum(1 - root / (usual_root + 1e-9), 0)
    largeness = np.maximum(1 - usual_size / (size + 1e-9), 0)
    return np.asarray(1 + if_narrow * narrowness + if_large * largeness)
