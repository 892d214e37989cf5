"""A team's actions and bounds: each agent's own map and rule, along the agent axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from canter.core.arrays import AnyArray, Tree
from canter.core.errors import CanterError, OptionError, suggestion
from canter.core.experience import Bounds, Obs
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.actions import ActionMap
from canter.envs.bounds import BoundsRule, find_rule


class TeamActionMap:
    def __init__(self, spec: TeamSpec, bounds_map: str):
        self._sizes = [len(m.branches) + m.action_size for m in spec.members.values()]
        self._maps = [ActionMap(m.action_space, bounds_map) for m in spec.members.values()]

    def to_env(self, action: AnyArray, bounds: Bounds | None) -> tuple[Tree, ...]:
        """One batch for each agent."""
        return tuple(
            own.to_env(action[:, i, :size], bounds and Bounds(*(b[:, i, :size] for b in bounds)))
            for i, (own, size) in enumerate(zip(self._maps, self._sizes, strict=True))
        )


class TeamRule:
    """A rule is called for each agent apart, with a batch of that agent's own observations."""

    def __init__(self, bounds: Any, spec: TeamSpec):
        by_agent = bounds if isinstance(bounds, Mapping) else dict.fromkeys(spec.members, bounds)
        for agent in by_agent.keys() - spec.members.keys():
            advice = suggestion(str(agent), map(str, spec.members))
            raise OptionError(f"bounds has a rule for {agent!r}, who is no agent. {advice}")
        self._spec = spec
        self._rules = [
            BoundsRule(_unbounded(m) if by_agent.get(a) is None else find_rule(by_agent[a]), m)
            for a, m in spec.members.items()
        ]

    def why_untraceable(self, batch: int) -> str | None:
        return next(filter(None, (rule.why_untraceable(batch) for rule in self._rules)), None)

    def traced(self, obs: Obs) -> Bounds:
        return self._of_each(BoundsRule.traced, obs)

    def on_host(self, obs: Obs) -> Bounds:
        return self._of_each(BoundsRule.on_host, obs)

    def _of_each(self, call: Any, obs: Obs) -> Bounds:
        assert obs.alive is not None
        found = []
        for index, (agent, rule) in enumerate(zip(self._spec.members, self._rules, strict=True)):
            own = Obs(self._spec.own_observations(obs.value, index), alive=obs.alive[:, index])
            try:
                found.append(call(rule, own))
            except CanterError as error:
                raise type(error)(f"Agent {agent!r}: {error}") from error.__cause__
        return Bounds(*(self._spec.shared_actions(list(s)) for s in zip(*found, strict=True)))


AnyRule = BoundsRule | TeamRule


def _unbounded(member: Spec) -> Any:
    def rule(value: Tree) -> tuple[np.ndarray, np.ndarray]:
        side = np.full((Obs(value).rows, member.action_size), np.inf)
        return -side, side

    return rule


def action_map(spec: Spec, bounds_map: str = "linear") -> ActionMap | TeamActionMap:
    if isinstance(spec, TeamSpec):
        return TeamActionMap(spec, bounds_map)
    return ActionMap(spec.action_space, bounds_map)


def bounds_rule(bounds: Any, spec: Spec) -> AnyRule | None:
    """From what a user gave as `bounds`."""
    if bounds is None:
        return None
    if isinstance(spec, TeamSpec):
        return TeamRule(bounds, spec)
    return BoundsRule(find_rule(bounds), spec)
