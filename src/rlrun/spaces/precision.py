"""What an agent, which sees float32, misses in numbers that are far from 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def erased_changes(values: NDArray[Any]) -> NDArray[Any]:
    """For values of `[step, ...]`: the changes that float32 erases where that matters, else 0."""
    size, change = np.abs(values).max(axis=0), np.ptp(values.astype(float), axis=0)
    step = size * np.finfo(np.float32).eps
    is_lost = (step > 1) | ((size > 1000) & (change > 0) & (change < 16 * step))
    return np.where(is_lost & np.isfinite(size), step, 0)
