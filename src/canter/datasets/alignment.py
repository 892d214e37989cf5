"""Putting the columns of one table in the order of another's, by their names."""

import numpy as np

from canter.core.errors import DataError
from canter.datasets.ingest.roles import listed, plain, stems
from canter.datasets.transitions import Transitions

Names = dict[str, list[str]]  # of a table's columns, by role

ALIGNED = "observations", "actions", "masks"


def aligned(steps: Transitions, own: Names, wanted: Names) -> Transitions:
    """Where either has no names, or one name for a whole vector, columns go by position."""
    for role in ALIGNED:
        names, order = ([*map(plain, side.get(role, ()))] for side in (own, wanted))
        if names == order or any(_is_unnamed(role, x) for x in (names, order)):
            continue
        array = getattr(steps, role)
        is_flat = isinstance(array, np.ndarray) and array.shape[1:] == (len(names),)
        if len(names) != len(order) and 1 in (len(names), len(order)):
            continue
        if sorted(names) != sorted(order) or not is_flat:
            raise DataError(
                f"its {role} are in the columns {listed(own[role])}, and not {listed(wanted[role])}"
                f'. Give them the same names, and choose them with columns={{"{role}": [...]}}.'
            )
        steps = steps._replace(**{role: array[:, [names.index(name) for name in order]]})
    return steps


def _is_unnamed(role: str, names: list[str]) -> bool:
    return not names or (len(names) == 1 and names[0].rstrip("_0") in stems(role))
