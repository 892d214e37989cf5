"""Copying what the agents of a team are shown into one batch with an agent axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from canter.core.errors import CanterError, EnvError
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.observations import ObservationBatch


class TeamObservationBatch:
    """This holds the newest observation and mask of each agent of each env, and each env's
    state.
    """

    def __init__(self, spec: TeamSpec, size: int):
        self._spec = spec
        self._places = {agent: index for index, agent in enumerate(spec.members)}
        self._observations = [ObservationBatch(member, size) for member in spec.members.values()]
        self._states = None
        if spec.state_space is not None:
            self._states = ObservationBatch(
                Spec(spec.state_space, spec.action_space), size, name="state"
            )

    @property
    def masked(self) -> bool:
        return any(frames.masked for frames in self._observations)

    def places(self, name: str, by_agent: Any) -> list[tuple[int, Any]]:
        """Return the entries of one of PettingZoo's dicts, each with its agent's place on the
        axis.
        """
        if not isinstance(by_agent, Mapping):
            raise EnvError(f"The {name} must be a dict by agent, not a {type(by_agent).__name__}.")
        # Some environments add an entry for the whole team, which is no agent's.
        return [(self._places[a], value) for a, value in by_agent.items() if a in self._places]

    def write(self, env_id: int, index: int, obs: Any, mask: Any, *, ended: bool = False) -> None:
        try:
            self._observations[index].write(env_id, obs)
            self._observations[index].write_mask(env_id, mask, ended=ended)
        except CanterError as error:
            raise type(error)(f"Agent {list(self._places)[index]!r}: {error}") from error.__cause__

    def write_state(self, env_id: int, state: Any) -> None:
        assert self._states is not None
        self._states.write(env_id, state)

    def snapshot(self, alive: np.ndarray) -> Obs:
        own = [frames.snapshot() for frames in self._observations]
        return Obs(
            self._spec.shared_observations([obs.value for obs in own], alive),
            self._spec.shared_masks([obs.mask for obs in own], alive) if self.masked else None,
            alive=alive.copy(),
            world=None if self._states is None else self._states.snapshot().value,
        )
