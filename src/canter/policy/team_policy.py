"""A team's policy: dicts by agent in and out, as PettingZoo has them."""

from typing import Any

import numpy as np

from canter.core.errors import EnvError, OptionError, suggestion
from canter.core.experience import Obs
from canter.core.team import TeamSpec
from canter.envs.actions import unbatch
from canter.envs.masks import allows_nothing, find_mask
from canter.envs.observations import observation_checker
from canter.envs.pettingzoo.observations import TeamObservationBatch
from canter.policy.batched import BatchedPolicy
from canter.policy.policy import Policy

# What environments call an entry for the whole team.
TEAM_ENTRIES = {"common", "__all__", "__common__"}


class TeamPolicy(Policy):
    """Its two spaces are dicts by agent. Agents that `obs` leaves out count as absent."""

    def __init__(self, batched: BatchedPolicy):
        super().__init__(batched)
        assert isinstance(batched.spec, TeamSpec)
        self._team, members = batched.spec, batched.spec.members
        self._check_team = observation_checker(self._team)
        self._masked: set[int] = set()  # the agents that have had a mask, as not all need to
        self._forgotten = False  # whether one of those has none this time
        self.observation_space = {agent: m.observation_space for agent, m in members.items()}
        self.action_space = {agent: m.action_space for agent, m in members.items()}

    def value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        self._require_state(state, "value")
        return super().value(obs, mask=mask, cost=cost, state=state)

    def cost_value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        self._require_state(state, "cost_value")
        return super().cost_value(obs, mask=mask, cost=cost, state=state)

    def _require_state(self, state: Any, method: str) -> None:
        if state is None and self._team.state_space is not None:
            raise OptionError(
                f"This team's critic was trained on the global state: "
                f"{method}(obs, state=env.state())."
            )

    def _read(self, obs: Any, mask: Any, state: Any) -> Obs:
        with_state = state is not None and self._team.state_space is not None
        observations = TeamObservationBatch(
            self._team if with_state else self._team.without_state(), 1
        )
        shown = observations.places("observations of a team", obs)
        masks = dict(observations.places("masks of a team", {} if mask is None else mask))
        for name in obs.keys() - self._team.members.keys() - TEAM_ENTRIES:
            agents = map(str, self._team.members)
            raise EnvError(f"The team has no agent {name!r}. {suggestion(str(name), agents)}")
        alive, masked = np.zeros((1, *self._team.agent_axis), bool), set()
        for index, own in shown:
            legal = find_mask(own, {"action_mask": masks.get(index)})
            # The step that ends an agent's episode may still show it either of these.
            if own is not None and not allows_nothing(legal):
                observations.write(0, index, own, legal)
                alive[0, index] = True
                masked |= set() if legal is None else {index}
        self._forgotten = any(alive[0, index] for index in self._masked - masked)
        self._masked |= masked
        if with_state:
            observations.write_state(0, state)
        batch = observations.snapshot(alive)
        self._check_team(batch, "the caller")
        return batch

    def _lacks_mask(self, batch: Obs) -> bool:
        never_given = not self._masked and bool(np.any(batch.alive))
        return self._team.masked and (never_given or self._forgotten)

    def _unbatch(self, actions: Any, batch: Obs) -> dict[Any, Any]:
        assert batch.alive is not None
        rows = zip(self.action_space.items(), actions, batch.alive[0], strict=True)
        return {agent: unbatch(space, own)[0] for (agent, space), own, alive in rows if alive}


def wrap_policy(batched: BatchedPolicy) -> Policy:
    return (TeamPolicy if batched.spec.agent_axis else Policy)(batched)
