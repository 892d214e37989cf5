"""Reading action masks, in any of the places and forms in which environments give them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from canter.core.errors import EnvError
from canter.core.spec import Spec

KEY = "action_mask"


def find_mask(obs: Any, info: Any, method: Callable[[], Any] | None = None) -> Any:
    for holder in (info, obs):
        if isinstance(holder, Mapping) and holder.get(KEY) is not None:
            return holder[KEY]
    return None if method is None else method()


def read_mask(given: Any, spec: Spec, *, ended: bool = False) -> np.ndarray:
    """One flat row of flags. At an episode's end, a missing or empty mask allows everything."""
    if not spec.branches:
        raise EnvError(
            f"An action mask needs discrete actions, but the action space is {spec.action_space}. "
            "Restrict continuous actions with bounds."
        )
    size = sum(spec.branches)
    if given is None:
        if ended:
            return np.ones(size, bool)
        raise EnvError("The action mask is missing, although there was one at the first reset.")
    mask = _flatten(given)
    if mask.size != size:
        raise EnvError(
            f"The action mask has {mask.size} entries, but {spec.action_space} needs {size}: one "
            "for each choice of each part of the action."
        )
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
    """Those of a batch, on which actions are to be chosen."""
    for mask in () if masks is None else masks.reshape(-1, masks.shape[-1]):
        read_mask(mask, spec)


def allows_nothing(given: Any) -> bool:
    return given is not None and not _flatten(given).any()


def _flatten(mask: Any) -> np.ndarray:
    if isinstance(mask, Mapping):
        mask = [mask[key] for key in sorted(mask)]
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    return np.asarray(mask).ravel()
