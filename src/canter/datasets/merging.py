"""Joining data sets."""

import numpy as np

from canter.core.arrays import arrays_in, map_arrays
from canter.core.errors import DataError
from canter.datasets import fitting
from canter.datasets.transitions import Spaces, Transitions


def merged(parts: list[tuple[Transitions, Spaces]], notes: list[str]) -> tuple[Transitions, Spaces]:
    """A declared space holds for all. Where there is none, it is inferred from the whole."""
    observed = next((s.observation for _, s in parts if not s.observations_inferred), None)
    in_units = (s for _, s in parts if not s.actions_inferred and s.action_scale != "unit")
    acted = next((s.action for s in in_units), None)
    fitted = []
    for number, part in enumerate(parts, 1):
        try:
            fitted.append(fitting.fitted(*part, observed, acted, notes))
        except DataError as error:
            raise DataError(f"number {number} differs from another: {error}") from None
        _check_alike(number, fitted[0], fitted[-1])

    moved, offset = [], 0
    for steps, _ in fitted:
        moved.append(tuple(steps._replace(at=steps.at + offset, next_at=steps.next_at + offset)))
        offset += len(arrays_in(steps.observations)[0][1])
    whole = Transitions(*map_arrays(lambda *arrays: np.concatenate(arrays), *moved))
    scales = {spaces.action_scale for _, spaces in fitted}
    whole, spaces = fitting.inferred(whole, None if None in scales else scales.pop())
    return fitting.fitted(whole, spaces, observed, acted, [])


def _check_alike(
    number: int, first: tuple[Transitions, Spaces], other: tuple[Transitions, Spaces]
) -> None:
    def traits(steps: Transitions, spaces: Spaces) -> list[str]:
        def shapes(name: str) -> str:
            found = arrays_in(getattr(steps, name))
            return f"{name} of shape " + ", ".join(f"{[*p] or ''}{x.shape[1:]}" for p, x in found)

        scale = "−1 to 1" if spaces.action_scale == "unit" else "the environment"
        return [
            shapes("observations"),
            shapes("actions"),
            "no costs" if steps.costs is None else "costs",
            "no action masks" if steps.masks is None else f"masks of {steps.masks.shape[1]}",
            f"actions on the scale of {scale}",
        ]

    for expected, found in zip(traits(*first), traits(*other), strict=True):
        if expected != found:
            raise DataError(f"the first has {expected}, but number {number} has {found}.")
