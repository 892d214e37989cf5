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
    """The newest observation and mask of each agent of each copy, and each copy's state."""

    def __init__(self, spec: TeamSpec, size: int):
        self._spec = spec
        self._places = {agent: index for index, agent in enumerate(spec.members)}
        self._frames = [ObservationBatch(member, size) for member in spec.members.values()]
        self._states = None
        if spec.state_space is not None:
            self._states = ObservationBatch(
                Spec(spec.state_space, spec.action_space), size, name="state"
            )

    @property
    def masked(self) -> bool:
        return any(frames.masked for frames in self._frames)

    def places(self, name: str, by_agent: Any) -> list[tuple[int, Any]]:
        """The entries of one of PettingZoo's dicts, each with its agent's place on the axis."""
        if not isinstance(by_agent, Mapping):
            raise EnvError(f"The {name} must be a dict by agent, not a {type(by_agent).__name__}.")
        # Some environments add an entry for the whole team, which is no agent's.
        return [(self._places[a], value) for a, value in by_agent.items() if a in self._places]

    def write(self, copy: int, index: int, obs: Any, mask: Any, *, ended: bool = False) -> None:
        try:
            self._frames[index].write(copy, obs)
            self._frames[index].write_mask(copy, mask, ended=ended)
        except CanterError as error:
            raise type(error)(f"Agent {list(self._places)[index]!r}: {error}") from error.__cause__

    def write_state(self, copy: int, state: Any) -> None:
        assert self._states is not None
        self._states.write(copy, state)

    def snapshot(self, alive: np.ndarray) -> Obs:
        own = [frames.snapshot() for frames in self._frames]
        return Obs(
            self._spec.shared_observations([obs.value for obs in own], alive),
            self._spec.shared_masks([obs.mask for obs in own], alive) if self.masked else None,
            alive=alive.copy(),
            world=None if self._states is None else self._states.snapshot().value,
        )
