"""A team's actions and bounds: each agent's own map and rule, along the agent axis."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from canter.core.arrays import AnyArray, Tree
from canter.core.errors import CanterError, OptionError, suggestion
from canter.core.experience import Bounds, Obs
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.actions import ActionMap
from canter.envs.bounds.rule import BoundsRule, find_rule
from canter.jaxutil.program_cache import Fingerprint


class TeamActionMap:
    def __init__(self, spec: TeamSpec, bounds_map: str):
        self._spec = spec
        self._maps = [ActionMap(m.action_space, bounds_map) for m in spec.members.values()]

    def to_env(self, action: AnyArray, bounds: Bounds | None) -> tuple[Tree, ...]:
        """Return one batch for each agent."""

        def of(index: int, own: ActionMap) -> Tree:
            size = len(own.limits.lower)
            sides = bounds and Bounds(*(side[:, index, :size] for side in bounds))
            return own.to_env(action[:, index, self._spec.action_columns[index]], sides)

        return tuple(of(index, own) for index, own in enumerate(self._maps))


class TeamRule:
    """A rule is called for each agent apart, with a batch of that agent's own observations."""

    def __init__(self, bounds: Any, spec: TeamSpec):
        by_agent = bounds if isinstance(bounds, Mapping) else dict.fromkeys(spec.members, bounds)
        for agent in by_agent.keys() - spec.members.keys():
            advice = suggestion(str(agent), map(str, spec.members))
            raise OptionError(f"bounds has a rule for {agent!r}, who is not an agent. {advice}")
        if not isinstance(bounds, Mapping) and spec.action_size:  # for all that it can apply to
            by_agent = {agent: bounds for agent, m in spec.members.items() if m.action_size}
        self._spec = spec
        self._rules = {
            agent: BoundsRule(find_rule(rule), spec.members[agent])
            for agent, rule in by_agent.items()
            if rule is not None
        }
        self._limits = [ActionMap(m.action_space).limits for m in spec.members.values()]

    @property
    def agents(self) -> list[Any]:
        """Return those that have a rule."""
        return list(self._rules)

    def why_untraceable(self, batch: int) -> str | None:
        reasons = (rule.why_untraceable(batch) for rule in self._rules.values())
        return next(filter(None, reasons), None)

    def fingerprints(self) -> tuple[Fingerprint, ...]:
        own = (found for rule in self._rules.values() for found in rule.fingerprints())
        return Fingerprint(repr(self.agents)), *own

    def traced(self, obs: Obs) -> Bounds:
        return self._of_each(BoundsRule.traced, obs, jnp)

    def on_host(self, obs: Obs) -> Bounds:
        return self._of_each(BoundsRule.on_host, obs, np)

    def _of_each(self, call: Any, obs: Obs, xp: Any) -> Bounds:
        assert obs.alive is not None
        found, widest = [], self._spec.action_size
        for index, agent in enumerate(self._spec.members):
            own = Obs(self._spec.own_observations(obs.value, index), alive=obs.alive[:, index])
            sides = [xp.tile(side, (obs.rows, 1)) for side in self._limits[index]]
            try:
                sides = call(self._rules[agent], own) if agent in self._rules else sides
            except CanterError as error:
                raise type(error)(f"Agent {agent!r}: {error}") from error.__cause__
            found.append([xp.pad(side, ((0, 0), (0, widest - side.shape[1]))) for side in sides])
        return Bounds(*(xp.stack(side, axis=1) for side in zip(*found, strict=True)))


AnyRule = BoundsRule | TeamRule


def action_map(spec: Spec, bounds_map: str = "linear") -> ActionMap | TeamActionMap:
    if isinstance(spec, TeamSpec):
        return TeamActionMap(spec, bounds_map)
    return ActionMap(spec.action_space, bounds_map)


def bounds_rule(bounds: Any, spec: Spec) -> AnyRule | None:
    """Make the rule from what a user gave as `bounds`."""
    if bounds is None:
        return None
    if isinstance(spec, TeamSpec):
        return TeamRule(bounds, spec)
    return BoundsRule(find_rule(bounds), spec)
