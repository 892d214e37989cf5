"""How a number is shown to a person."""

LARGEST_IN_FULL = 1e12


def readable(x: float, digits: int = 4) -> str:
    """Round to significant digits, but write a large amount in full: 12617, not 1.262e+04."""
    short = f"{x:.{digits}g}"
    return f"{x:.0f}" if "e+" in short and abs(x) < LARGEST_IN_FULL else short
