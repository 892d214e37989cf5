"""All that an agent is told about its environment."""

import json
import math
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces

from canter.core.errors import EnvError
from canter.core.experience import Obs
from canter.core.origins import Origins, centred
from canter.core.parts import bounds_width, mask_width, sorting_order
from canter.core.spaces import (
    choices,
    from_json,
    label,
    leaves,
    lies_within,
    same_layout,
    same_space,
    to_json,
)

ActionKind = Literal["discrete", "multi_discrete", "multi_binary", "continuous", "hybrid"]
DISCRETE: tuple[ActionKind, ...] = ("discrete", "multi_discrete", "multi_binary")
UNMIXED: tuple[ActionKind, ...] = (*DISCRETE, "continuous")
ANY_ACTIONS: tuple[ActionKind, ...] = (*UNMIXED, "hybrid")

# Beyond this, a limit stands for "none", and a float32 cannot hold its square.
LARGEST_ACTION_LIMIT = 1e18


@dataclass(frozen=True)
class Spec:
    """This holds the spaces, and which optional fields of `Obs` are present.

    An agent never sees the action space itself. It picks one index for each of `branches`, or a
    point of the unit box [-1, 1]^`action_size`, and the core turns that into a legal action.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    masked: bool = False
    bounded: bool = False
    padded: bool = False
    actions_inferred: bool = False  # the action space is the smallest that holds some logged data
    stack_size: int = 1  # frames in an image observation. It only saves memory, so is not stored
    origins: Origins = field(default_factory=dict, compare=False)
    # The columns of the table that it was learned from, by role.
    columns: dict[str, list[str]] = field(default_factory=dict, compare=False)
    order_known: bool = True  # of the action's parts. Format 1 stored them sorted

    def __post_init__(self) -> None:
        leaves(self.observation_space, "observation space")
        for path, leaf in leaves(self.action_space, "action space"):
            if isinstance(leaf, spaces.Box):
                _check_action_box(leaf, label("action space", path))

    @property
    def agent_axis(self) -> tuple[int, ...]:
        """Return what follows the batch axes in each array: nothing, or the size of a team."""
        return ()

    def restricted(self, obs: Obs) -> Obs:
        """Add the mask that the spaces themselves call for, if they do."""
        return obs

    def centred(self, obs: Obs) -> Obs:
        """Subtract the `origins`, as compiled code needs."""
        return centred(obs, self.origins) if self.origins else obs

    def without_state(self) -> Self:
        return self

    @cached_property
    def branches(self) -> tuple[int, ...]:
        """Return the number of choices in each discrete part of the action."""
        parts = [leaf for _, leaf in leaves(self.action_space) if not isinstance(leaf, spaces.Box)]
        return tuple(int(size) for leaf in parts for size in choices(leaf)[0])

    @property
    def mask_size(self) -> int:
        return sum(self.branches)

    @cached_property
    def mask_order(self) -> np.ndarray | None:
        """Return the index that sorts the columns of a mask, as a user gives it."""
        return sorting_order(self.action_space, mask_width)

    @cached_property
    def bounds_order(self) -> np.ndarray | None:
        """Return the index that sorts the columns of a bound, as a user gives it."""
        return sorting_order(self.action_space, bounds_width)

    def ordered_as(self, stored: "Spec") -> Self:
        """This spec as a stored policy reads it, which may take the action's parts as sorted."""
        if stored.order_known or not same_space(self.action_space, stored.action_space):
            return self
        if (stored.masked and self.mask_order is not None) or (
            stored.bounded and self.bounds_order is not None
        ):
            warnings.warn(
                "This policy is of format 1, and takes bounds and masks that are given by "
                f"position in the order {stored.action_space}, unlike the environment's "
                f"{self.action_space}. Give them as dicts by name, so that each reaches its part.",
                stacklevel=2,
            )
        return replace(self, action_space=stored.action_space, order_known=False)

    @property
    def n_joint(self) -> int:
        """Return the number of ways to make all the discrete choices at once."""
        return math.prod(self.branches)

    @cached_property
    def action_size(self) -> int:
        """Return the number of continuous parts of the action."""
        parts = [leaf for _, leaf in leaves(self.action_space) if isinstance(leaf, spaces.Box)]
        return sum(leaf.low.size for leaf in parts)

    @property
    def action_kind(self) -> ActionKind:
        if self.action_size:
            return "hybrid" if self.branches else "continuous"
        if isinstance(self.action_space, spaces.Discrete):
            return "discrete"
        if isinstance(self.action_space, spaces.MultiBinary):
            return "multi_binary"
        return "multi_discrete"

    def check_fits(self, other: "Spec", whose: str) -> None:
        """Refuse an environment whose spaces are not those that a policy was built for."""
        if other.agent_axis:
            raise EnvError(f"The policy is for one agent, but {whose} has a team.")
        if not same_layout(self.observation_space, other.observation_space):
            raise EnvError(
                f"The observation space of {whose} is {other.observation_space}, but the policy "
                f"is for {self.observation_space}."
            )
        inside = self.actions_inferred and lies_within(self.action_space, other.action_space)
        if not inside and not same_space(self.action_space, other.action_space):
            raise EnvError(
                f"The action space of {whose} is {other.action_space}, but the policy is for "
                f"{self.action_space}."
            )

    @cached_property
    def cache_key(self) -> str:
        """This is equal for two specs just if they are the same in every respect."""
        return json.dumps([self.to_json(), self.stack_size])

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": to_json(self.observation_space),
            "action_space": to_json(self.action_space),
            "masked": self.masked,
            "bounded": self.bounded,
            "padded": self.padded,
            "actions_inferred": self.actions_inferred,
            "origins": [[path, origin.tolist()] for path, origin in self.origins.items()],
            "columns": self.columns,
            "order_known": self.order_known,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            from_json(stored["observation_space"]),
            from_json(stored["action_space"]),
            stored["masked"],
            stored["bounded"],
            stored["padded"],
            stored["actions_inferred"],
            origins={tuple(path): np.array(x, np.float32) for path, x in stored.get("origins", ())},
            columns=dict(stored.get("columns", {})),
            order_known=stored.get("order_known", False),
        )


def _check_action_box(box: spaces.Box, name: str) -> None:
    if not np.issubdtype(box.low.dtype, np.floating):
        raise EnvError(
            f"The {name} is a Box of {box.dtype}. Use Discrete or MultiDiscrete for whole numbers."
        )
    if box.low.size == 0:
        raise EnvError(f"The {name} is a Box with no elements.")
    low, high = box.low.ravel().astype(float), box.high.ravel().astype(float)
    for dimension in np.flatnonzero(np.maximum(abs(low), abs(high)) > LARGEST_ACTION_LIMIT):
        raise EnvError(
            f"Dimension {dimension} of the {name} is unbounded: it runs from {low[dimension]:g} to "
            f"{high[dimension]:g}. Give the Box the finite limits that make sense for the task."
        )
