"""The inputs and outputs of one agent. In a team, each has its own, under its name."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree
from canter.core.spaces import assemble, leaves, pick
from canter.core.spec import Spec
from canter.core.team import Agent
from canter.envs.masks import KEY, flat_mask
from canter.policy.onnx.result import Port


@dataclass(frozen=True)
class AgentPorts:
    spec: Spec
    agent: Agent | None
    masked: bool

    def name(self, role: str, path: tuple = ()) -> str:
        own = () if self.agent is None else (self.agent,)
        return ".".join(map(str, (role, *own, *path)))

    @property
    def shows_its_mask(self) -> bool:
        space = self.spec.observation_space
        return bool(self.spec.branches) and isinstance(space, spaces.Dict) and KEY in space.spaces

    @property
    def takes_a_mask(self) -> bool:
        return self.masked and bool(self.spec.branches) and not self.shows_its_mask

    def inputs(self, *, with_bounds: bool) -> dict[str, Port]:
        ports = self._ports("obs", self.spec.observation_space)
        if self.takes_a_mask:
            ports[self.name("mask")] = Port((sum(self.spec.branches),), "bool")
        for side in ("lower", "upper") if with_bounds else ():
            ports[self.name(side)] = Port((self.spec.action_size,), "float32")
        return ports

    def outputs(self) -> dict[str, Port]:
        return self._ports("action", self.spec.action_space)

    def observation(self, given: dict[str, Any]) -> Tree:
        """Return the observation as a batch of one."""
        space = self.spec.observation_space
        return assemble(space, (given[self.name("obs", path)][None] for path, _ in leaves(space)))

    def mask(self, given: dict[str, Any]) -> Any:
        if self.shows_its_mask:
            return flat_mask(self.observation(given)[KEY], self.spec, jnp) != 0
        return flat_mask(given[self.name("mask")], self.spec, jnp) if self.takes_a_mask else None

    def actions(self, batch: Tree) -> dict[str, Any]:
        found = leaves(self.spec.action_space)
        return {self.name("action", path): _inside(pick(batch, path)[0], x) for path, x in found}

    def by_name(self, role: str, member: Tree) -> dict[str, np.ndarray]:
        """Name the parts of an observation or an action as the model does."""
        space = self.spec.observation_space if role == "obs" else self.spec.action_space
        return {self.name(role, path): np.asarray(pick(member, path)) for path, _ in leaves(space)}

    def _ports(self, role: str, space: spaces.Space) -> dict[str, Port]:
        return {
            self.name(role, path): Port(x.shape, "float32" if x.dtype.kind == "f" else x.dtype.name)
            for path, x in leaves(space)
        }


def _inside(action: Any, leaf: Any) -> Any:
    """The float32 nearest to a float64 limit may lie beyond it."""
    if leaf.dtype != np.float64:
        return action
    low, high = leaf.low.astype(np.float32), leaf.high.astype(np.float32)
    low = np.where(low < leaf.low, np.nextafter(low, np.inf), low)
    return jnp.clip(action, low, np.where(high > leaf.high, np.nextafter(high, -np.inf), high))
