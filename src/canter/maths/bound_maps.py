"""Maps from the unit box to an interval (De Cooman, Suykens and Ortseifen 2022).

They take NumPy or JAX arrays.
"""

from canter.core.arrays import AnyArray, namespace
from canter.core.experience import Bounds

# The anchor keeps this far from both bounds, so that each half of the box has room.
ANCHOR_MARGIN = 0.01


def to_interval(x: AnyArray, bounds: Bounds, limits: Bounds, kind: str) -> AnyArray:
    """Send `x` into `bounds`. `limits` are those of the action space, which only "clip" uses."""
    xp = namespace(x)
    x = xp.minimum(xp.maximum(x, -1), 1)
    if kind in ("linear", "clip"):
        lower, upper = bounds if kind == "linear" else limits
        action = lower + (upper - lower) * (x + 1) / 2
    else:
        anchor = _anchor(bounds)
        above, below = bounds.upper - anchor, anchor - bounds.lower
        if kind == "piecewise":
            action = anchor + xp.where(x >= 0, above, below) * x
        else:
            divisor = above * (1 - x) + below * (1 + x)
            action = anchor + 2 * above * below * x / xp.where(divisor > 0, divisor, 1)
    # Rounding can overshoot, and the bounds are hard.
    return xp.minimum(xp.maximum(action, bounds.lower), bounds.upper)


def _anchor(bounds: Bounds) -> AnyArray:
    """Return where x = 0 goes: to the action 0, or as near to it as the bounds allow."""
    lower, upper = bounds
    xp = namespace(lower)
    nearest_zero = xp.minimum(xp.maximum(0, lower + ANCHOR_MARGIN), upper - ANCHOR_MARGIN)
    return xp.where(upper - lower >= 2 * ANCHOR_MARGIN, nearest_zero, (lower + upper) / 2)
