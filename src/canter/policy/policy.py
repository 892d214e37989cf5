"""A trained policy, as users act with it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from canter.core.algorithm import critic_only_keys
from canter.core.errors import EnvError, OptionError
from canter.core.experience import Obs
from canter.core.options import Options, Real, Whole
from canter.core.spaces import blank
from canter.envs.actions import unbatch
from canter.envs.masks import KEY, find_mask, read_mask
from canter.envs.observations import ObservationBatch, ObservationCheck
from canter.jaxutil.keys import Stream, key_data
from canter.jaxutil.precision import in_32_bits
from canter.jaxutil.setup import entry_point
from canter.policy.batched import KIND, BatchedPolicy
from canter.policy.function import ActorState
from canter.policy.onnx.result import Export
from canter.system.extras import import_extra, without_telemetry
from canter.system.files import check_replaceable
from canter.system.paths import PathLike, as_path


class Seed(Options):
    seed: Whole


class _Feedback(Options):
    reward: Real | None
    cost: Real | None


class Policy:
    """It takes raw observations, and gives members of the action space.

    It carries its normalisers, its bounds rule and, if it has memory, the episode so far.
    """

    def __init__(self, batched: BatchedPolicy):
        self.batched, self._spec, self._metadata = batched, batched.spec, batched.metadata
        self._batch = ObservationBatch(self._spec, 1)
        self._check = ObservationCheck(self._spec.observation_space)
        self.observation_space: Any = self._spec.observation_space
        self.action_space: Any = self._spec.action_space
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory, at the start of an episode. A seed also restarts the exploration."""
        self._actor_state = self.batched.initial_state(1)
        if seed is not None:
            self._key, self._tick = key_data(Seed(seed=seed).seed, Stream.POLICY), 0

    @in_32_bits()
    def act(
        self,
        obs: Any,
        *,
        mask: Any = None,
        explore: bool = False,
        reward: float | None = None,
        cost: float | None = None,
        state: Any = None,
    ) -> Any:
        """Return the best action for one observation or, with `explore`, one chosen as in training.

        `reward` and `cost` are those of the episode's step before, if it has one. Only `dt` needs
        the first, and only a policy trained with Saute the second. For a team, `obs`, `mask` and
        the result are dicts by agent. Its `state` never changes an action: it only keeps a
        critic's memory up to date, for `value`.
        """
        batch, actor_state = (
            self._read(self._fill_in_critic_keys(obs), mask, state),
            self._with_feedback(cost, reward),
        )
        if (
            actor_state.episode_return is not None
            and reward is None
            and not actor_state.is_first[0]
        ):
            raise OptionError(
                f"{self._metadata.algo} counts the rewards of its episode, so it needs that of "
                "each step: act(obs, reward=reward), and reset() when an episode starts."
            )
        if self._lacks_mask(batch):
            raise OptionError(
                "This policy was trained with action masks, so it needs one to act legally: "
                'act(obs, mask=info["action_mask"]), which for a team is a dict by agent.'
            )
        tick, self._tick = np.uint32(self._tick), (self._tick + 1) % 2**31
        actions, decision = self.batched.act(
            actor_state, batch, self._key, tick, explore=bool(explore)
        )
        self._actor_state = actor_state.advance(decision.memory, np.zeros(1, bool))
        return self._unbatch(actions, batch)

    @in_32_bits()
    def value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        """Return the critic's discounted return from `obs`, in the environment's own units.

        It leaves the memory as it is, so with memory call it before `act` on the same observation.
        A team's return is the mean over its agents. A central critic needs the global `state`.
        """
        batch, actor_state = self._read(obs, mask, state), self._with_feedback(cost)
        return self.batched.value(actor_state, batch).item()

    @in_32_bits()
    def cost_value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        """Do as `value` does, for the discounted cost.

        Constrained algorithms have such a critic.
        """
        batch, actor_state = self._read(obs, mask, state), self._with_feedback(cost)
        return self.batched.value(actor_state, batch, of_cost=True).item()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file, which `canter.load` opens. To replace any but a policy, `overwrite`."""
        check_replaceable(as_path(path), KIND, overwrite)
        self.batched.write(as_path(path))

    @entry_point
    def export(self, path: PathLike, *, overwrite: bool = False) -> Export:
        """Write an ONNX model of `act`, once ONNX Runtime has given the same actions with it.

        It replaces an earlier export, and any other file only with `overwrite`.
        """
        without_telemetry()
        for module in ("onnx", "onnxruntime"):
            import_extra(module, "Exporting", "onnx")
        from canter.policy.onnx.exporting import export  # which needs both

        return export(self.batched, type(self), as_path(path), overwrite)

    def _fill_in_critic_keys(self, obs: Any) -> Any:
        """Acting needs none of the critics' keys, unless a bounds rule might read them."""
        keys = critic_only_keys(self.batched.algo)
        if not keys or self.batched.rule is not None or not isinstance(obs, Mapping):
            return obs
        return {key: blank(self.observation_space[key]) for key in keys if key != KEY} | dict(obs)

    def _with_feedback(self, cost: Any, reward: Any = None) -> ActorState:
        actor_state = self._actor_state
        if actor_state.is_first[0] or (
            actor_state.episode_cost is None and actor_state.episode_return is None
        ):
            return actor_state
        if actor_state.episode_cost is not None and cost is None:
            raise OptionError(
                "This policy was trained with Saute, so it needs the cost of each step to know its "
                'budget: act(obs, cost=info["cost"]), and reset() when an episode starts.'
            )
        feedback = _Feedback(reward=reward, cost=cost)
        return actor_state.accumulate(
            *(None if x is None else np.array([x]) for x in (feedback.reward, feedback.cost))
        )

    def _lacks_mask(self, batch: Obs) -> bool:
        return self._spec.masked and batch.mask is None

    def _unbatch(self, actions: Any, batch: Obs) -> Any:
        return unbatch(self.action_space, actions)[0]

    def _read(self, obs: Any, mask: Any, state: Any) -> Obs:
        if state is not None:
            raise OptionError(
                "state is the global state of a team, but this is one agent's policy."
            )
        try:
            self._batch.write(0, obs)
        except EnvError as error:
            raise EnvError(f"{error} A policy takes one observation at a time.") from None
        value = self._batch.snapshot().value
        self._check(value, "the caller")
        mask = find_mask(obs, None) if mask is None else mask
        return Obs(value, None if mask is None else read_mask(mask, self._spec)[None])

    def __repr__(self) -> str:
        bounds = f" under {self._metadata.bounds}" if self._metadata.bounds else ""
        task = self._metadata.env or "logged data"
        return f"<canter.Policy: {self._metadata.algo} for {task}{bounds}>"
