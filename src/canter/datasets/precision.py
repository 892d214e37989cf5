"""A data set holds floats in 32 bits, but for observations that would lose their meaning there."""

import numpy as np

from canter.core.origins import is_blurred, is_wide


def as_float32(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # the check for infinities names it
        return array.astype(np.float32, copy=False)


def needs_float64(rows: np.ndarray) -> bool:
    """Tell whether some feature varies too little, for its size, to show in float32.

    NaN is ignored.
    """
    if not (is_wide(rows.dtype) and len(rows)):
        return False
    lowest, highest = np.fmin.reduce(rows).astype(float), np.fmax.reduce(rows).astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(np.isfinite(as_float32(highest)).all()) and is_blurred(lowest, highest - lowest)


def narrowed(rows: np.ndarray) -> np.ndarray:
    return rows.astype(np.float64, copy=False) if needs_float64(rows) else as_float32(rows)
