"""The protocol for an environment written in JAX."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from gymnasium import spaces
from jaxtyping import ArrayLike, PRNGKeyArray


class JaxStep(NamedTuple):
    """This is what `JaxEnv.step` returns."""

    state: Any
    reward: ArrayLike
    terminated: ArrayLike = False
    truncated: ArrayLike = False  # for cuts other than `max_episode_steps`
    cost: ArrayLike | None = None


class JaxEnv(ABC):
    """This is one copy of an environment, as pure functions of a state that is a pytree of arrays.

    Canter batches the envs, counts the time limit and starts new episodes.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    max_episode_steps: int | None = None

    @abstractmethod
    def reset(self, key: PRNGKeyArray) -> Any:
        """Return the state at the start of an episode."""

    @abstractmethod
    def step(self, state: Any, action: Any, key: PRNGKeyArray) -> JaxStep:
        """Apply a member of the action space."""

    @abstractmethod
    def observe(self, state: Any) -> Any:
        """Return a member of the observation space."""

    def action_mask(self, state: Any) -> Any:
        """Return which discrete actions are legal, or None if all always are."""
        return None


class JaxTeamEnv(JaxEnv):
    """This is a `JaxEnv` whose agents all act at once, and have the same two spaces.

    Observations, masks and actions have the agents as their first axis. So may rewards, costs and
    the two flags; one value holds for all. A flag ends any agent that is present after the step,
    even one that has only just joined. The episode is over when no agent is left.
    """

    possible_agents: Sequence[str | int]
    state_space: spaces.Space | None = None

    def present(self, state: Any) -> ArrayLike:
        """Return False for the agents that have yet to join.

        Canter keeps track of those that ended.
        """
        return True

    def state(self, state: Any) -> Any:
        """Return a member of `state_space`, if there is one, for central critics."""
        raise NotImplementedError
