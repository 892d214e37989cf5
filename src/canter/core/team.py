"""A team's spaces, and the one form that its agents share along the agent axis.

Agents of one observation space share it. Otherwise the form is a Tuple of the different spaces, of
which each agent fills its own. Actions are padded to the largest, and the mask rules padding out.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from canter.core.arrays import AnyArray, Tree, expand_like, map_arrays, namespace
from canter.core.errors import EnvError
from canter.core.experience import Obs
from canter.core.spaces import blank, from_json, leaves, same_layout, same_space, to_json
from canter.core.spec import Spec

Agent = str | int
MOST_AGENTS = 1000


@dataclass(frozen=True)
class TeamSpec(Spec):
    """Its own two spaces are the shared form. `members` has each agent's."""

    members: dict[Agent, Spec] = field(default_factory=dict)
    state_space: spaces.Space | None = None

    @classmethod
    def of(cls, given: dict[Any, tuple[Any, Any]], state_space: Any = None) -> Self:
        """Make it from each agent's observation space and action space."""
        if not 0 < len(given) <= MOST_AGENTS:
            raise EnvError(f"A team has 1 to {MOST_AGENTS:,} possible agents, not {len(given):,}.")
        members = {}
        for agent, own in given.items():
            if not isinstance(agent, str | int | np.integer):
                raise EnvError(f"An agent's name must be a str or an int, not {agent!r}.")
            try:
                members[str(agent) if isinstance(agent, str) else int(agent)] = Spec(*own)
            except EnvError as error:
                raise EnvError(f"Agent {agent!r}: {error}") from None
        if state_space is not None:
            leaves(state_space, "state space")
        specs = list(members.values())
        distinct = _kinds(specs)[1]
        observed = distinct[0] if len(distinct) == 1 else spaces.Tuple(distinct)
        return cls(observed, _widest_actions(specs), members=members, state_space=state_space)

    @property
    def agent_axis(self) -> tuple[int, ...]:
        return (len(self.members),)

    @cached_property
    def kinds(self) -> tuple[int, ...] | None:
        """Each agent's place in the Tuple of observation spaces, or None if there is one space."""
        places, distinct = _kinds(list(self.members.values()))
        return places if len(distinct) > 1 else None

    @cached_property
    def slots(self) -> np.ndarray:
        """Flag, by agent, which of the shared form's choices or continuous dimensions are its own.

        A branch that an agent lacks is left its first choice.
        """

        def own(member: Spec) -> np.ndarray:
            pairs = zip_longest(self.branches, member.branches, fillvalue=1)
            parts = [*pairs, (self.action_size, member.action_size)]
            return np.concatenate([np.arange(most) < size for most, size in parts])

        return np.stack([own(member) for member in self.members.values()])

    @cached_property
    def mask_columns(self) -> list[np.ndarray]:
        """Return where each agent's own mask lies in the shared one."""
        pairs = zip(self.slots, self.members.values(), strict=True)
        return [np.flatnonzero(slots)[: sum(member.branches)] for slots, member in pairs]

    @cached_property
    def action_columns(self) -> list[np.ndarray]:
        """Return where each agent's own action lies in the shared one."""
        first = len(self.branches)
        own = (
            np.r_[: len(m.branches), first : first + m.action_size] for m in self.members.values()
        )
        return list(own)

    @property
    def mask_size(self) -> int:
        return super().mask_size if self._has_even_actions else self.slots.shape[1]

    def restricted(self, obs: Obs) -> Obs:
        if obs.mask is not None or self._has_even_actions:
            return obs
        return obs._replace(mask=np.broadcast_to(self.slots, (obs.rows, *self.slots.shape)))

    def without_state(self) -> Self:
        return replace(self, state_space=None)

    def own_observations(self, value: Tree, index: int) -> Tree:
        """Take one agent's observations, in its own space, out of a batch in the shared form."""
        own = value if self.kinds is None else value[self.kinds[index]]
        return map_arrays(lambda x: x[:, index], own)

    def shared_observations(self, own: list[Tree], alive: AnyArray) -> Tree:
        """Join a batch for each agent into the shared form. An absent one shows a blank."""
        rows, nothing, xp = len(alive), self._blank, namespace(alive)
        complete = xp is np and alive.all()

        def stacked(blank: np.ndarray, *parts: AnyArray) -> AnyArray:
            whole = xp.stack([xp.broadcast_to(part, (rows, *blank.shape)) for part in parts], 1)
            return whole if complete else xp.where(expand_like(alive, whole), whole, blank)

        if self.kinds is not None:
            pairs = zip(self.kinds, own, strict=True)
            own = [(*nothing[:kind], part, *nothing[kind + 1 :]) for kind, part in pairs]
        return map_arrays(stacked, nothing, *own)

    def shared_masks(self, own: list[np.ndarray | None], alive: np.ndarray) -> np.ndarray:
        """Join each agent's batch of masks, if it has one. An absent agent may do anything."""
        masks = np.tile(self.slots[:, : self.mask_size], (len(alive), 1, 1))
        for index, mask in enumerate(own):
            if mask is not None:
                masks[:, index, self.mask_columns[index]] = mask | ~alive[:, index, None]
        return masks

    def shared_actions(self, own: list[np.ndarray]) -> np.ndarray:
        """Join a batch of actions for each agent, padded with zeros."""
        shape = len(own[0]), len(own), len(self.branches) + self.action_size
        actions = np.zeros(shape, np.float32 if self.action_size else np.int32)
        for index, action in enumerate(own):
            actions[:, index, self.action_columns[index]] = action
        return actions

    def ordered_as(self, stored: Spec) -> Self:
        if not isinstance(stored, TeamSpec) or stored.members.keys() != self.members.keys():
            return self
        signals = {"masked": stored.masked, "bounded": stored.bounded}
        members = {
            agent: own.ordered_as(replace(stored.members[agent], **signals))  # type: ignore[arg-type]
            for agent, own in self.members.items()
        }
        return replace(self, members=members, action_space=_widest_actions([*members.values()]))

    def check_fits(self, other: Spec, whose: str) -> None:
        agents = list(other.members) if isinstance(other, TeamSpec) else "one agent"
        if not isinstance(other, TeamSpec) or agents != list(self.members):
            raise EnvError(f"The policy is for {list(self.members)}, but {whose} has {agents}.")
        for agent, member in self.members.items():
            member.check_fits(other.members[agent], f"{agent!r} in {whose}")

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "agents": [[agent, member.to_json()] for agent, member in self.members.items()],
            "state_space": None if self.state_space is None else to_json(self.state_space),
        }

    @cached_property
    def _blank(self) -> Tree:
        return blank(self.observation_space)

    @cached_property
    def _has_even_actions(self) -> bool:
        return bool(self.slots.all())


def spec_from_json(stored: dict[str, Any]) -> Spec:
    spec = Spec.from_json(stored)
    if "agents" not in stored:
        return spec
    members = {agent: Spec.from_json(member) for agent, member in stored["agents"]}
    state = stored["state_space"] and from_json(stored["state_space"])
    team = TeamSpec.of(
        {a: (m.observation_space, m.action_space) for a, m in members.items()}, state
    )
    return replace(
        team, members=members, masked=spec.masked, bounded=spec.bounded, origins=spec.origins
    )


def _kinds(members: list[Spec]) -> tuple[tuple[int, ...], list[spaces.Space]]:
    def alike(first: spaces.Space, second: spaces.Space) -> bool:
        types = ([leaf.dtype for _, leaf in leaves(space)] for space in (first, second))
        return same_layout(first, second) and next(types) == next(types)

    places: list[int] = []
    distinct: list[spaces.Space] = []
    for space in (member.observation_space for member in members):
        places.append(next((i for i, s in enumerate(distinct) if alike(s, space)), len(distinct)))
        if places[-1] == len(distinct):
            distinct.append(space)
    return tuple(places), distinct


def _widest_actions(members: list[Spec]) -> spaces.Space:
    if all(same_space(member.action_space, members[0].action_space) for member in members):
        return members[0].action_space
    counts = [max(sizes) for sizes in zip_longest(*(m.branches for m in members), fillvalue=1)]
    size = max(member.action_size for member in members)
    if not counts:
        return spaces.Box(-1, 1, (size,))
    choice = spaces.Discrete(counts[0]) if len(counts) == 1 else spaces.MultiDiscrete(counts)
    return spaces.Tuple([choice, spaces.Box(-1, 1, (size,))]) if size else choice
