"""Reading action masks, in any of the places and forms in which environments give them."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from canter.core.errors import EnvError
from canter.core.parts import by_position, mask_width, to_sorted
from canter.core.spec import Spec

KEY = "action_mask"
# What other libraries call a mask.
MISNAMED = {
    *("action_masks", "valid_action_mask", "legal_action_mask", "get_action_mask"),
    *("legal_actions", "valid_actions", "avail_actions", "available_actions", "legal_moves"),
}


def find_mask(obs: Any, info: Any, method: Callable[[], Any] | None = None) -> Any:
    for holder in (info, obs):
        if isinstance(holder, Mapping) and holder.get(KEY) is not None:
            return holder[KEY]
    return None if method is None else method()


def warn_if_misnamed(obs: Any, info: Any) -> None:
    """Warn of a misnamed mask, in an environment in which none was found."""
    for where, given in (("observation", obs), ("info", info)):
        for name in sorted(given.keys() & MISNAMED) if isinstance(given, Mapping) else ():
            warnings.warn(
                f"The {where} has {name!r}, which Canter does not obey. To have it as a mask, name "
                f"it {KEY!r}, with a flag for each choice.",
                stacklevel=1,
            )


def read_mask(given: Any, spec: Spec, *, ended: bool = False) -> np.ndarray:
    """Return one flat row of flags.

    At an episode's end, a missing or empty mask allows everything.
    """
    if given is not None:
        return _checked(flat_mask(given, spec), spec, ended)
    if not ended:
        raise EnvError("The action mask is missing, although there was one at the first reset.")
    return np.ones(sum(spec.branches), bool)


def flat_mask(given: Any, spec: Spec, xp: Any = np, rows: tuple[int, ...] = ()) -> Any:
    """Return a user's mask with its parts side by side, in Canter's order.

    `rows` are its leading axes.
    """
    if not spec.branches:
        raise EnvError(
            f"An action mask needs discrete actions, but the action space is {spec.action_space}. "
            "Restrict continuous actions with bounds."
        )
    parts = by_position(given, spec.action_space, lambda x: np.ones((*rows, mask_width(x)), bool))
    parts = [xp.asarray(part) for part in parts]
    if any(part.shape[: len(rows)] != rows for part in parts):
        raise EnvError(f"The action mask needs one row for each of {rows[0]} agents.")
    mask = xp.concatenate([part.reshape(*rows, -1) for part in parts if part.size] or parts, -1)
    if mask.shape[-1] != (size := sum(spec.branches)):
        raise EnvError(
            f"The action mask has {mask.shape[-1]} entries, but {spec.action_space} needs {size}: "
            "one for each choice of each part of the action."
        )
    return to_sorted(mask, spec.mask_order)


def _checked(mask: np.ndarray, spec: Spec, ended: bool) -> np.ndarray:
    if mask.dtype != bool:
        if not ((mask == 0) | (mask == 1)).all():
            raise EnvError(f"An action mask holds 1 for legal and 0 for illegal, not {mask}.")
        mask = mask.astype(bool)
    open_branches = np.logical_or.reduceat(mask, np.cumsum([0, *spec.branches[:-1]]))
    if open_branches.all():
        return mask
    if not ended:
        part = f" in part {np.argmin(open_branches)}" if len(spec.branches) > 1 else ""
        raise EnvError(f"The action mask allows no action{part}, but the episode has not ended.")
    return mask | np.repeat(~open_branches, spec.branches)


def check_masks(masks: np.ndarray | None, spec: Spec) -> None:
    """Check the masks of a batch on which actions are to be chosen."""
    for mask in () if masks is None else masks.reshape(-1, masks.shape[-1]):
        _checked(mask, spec, ended=False)


def allows_nothing(given: Any) -> bool:
    if isinstance(given, Mapping | list | tuple):
        return all(map(allows_nothing, given.values() if isinstance(given, Mapping) else given))
    return given is not None and not np.any(given)
