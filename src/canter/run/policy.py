"""A trained policy, as users act with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from canter.core.agent import critic_only_keys
from canter.core.errors import EnvError, OptionError
from canter.core.experience import Obs
from canter.core.extras import import_extra, without_telemetry
from canter.core.files import check_replaceable, write_arrays
from canter.core.options import Options, Real, Whole
from canter.core.paths import PathLike, as_path
from canter.core.spaces import blank
from canter.envs.actions import unbatch
from canter.envs.frames import Frames, ObservationCheck
from canter.envs.masks import KEY, find_mask, read_mask
from canter.envs.precision import in_32_bits
from canter.run.acting import Actor, Mind, Weights
from canter.run.entry import entry_point
from canter.run.export.result import Export
from canter.run.origin import Origin
from canter.run.runtime import Stream, key_data
from canter.run.storage import named

KIND = "policy"


class Seed(Options):
    seed: Whole


class _Told(Options):
    reward: Real | None
    cost: Real | None


class Policy:
    """Takes raw observations, and gives members of the action space.

    It carries its normalisers, its bounds rule and, if it has memory, the episode so far.
    """

    def __init__(self, actor: Actor, weights: Weights, origin: Origin):
        self._actor, self._weights, self._origin = actor, weights, origin
        self._blocks = jax.device_put(actor.packing.pack(weights))
        self._frames = Frames(actor.spec, 1)
        self._check = ObservationCheck(actor.spec.observation_space)
        self.observation_space: Any = actor.spec.observation_space
        self.action_space: Any = actor.spec.action_space
        self.reset(seed=0)

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory, at the start of an episode. A seed also restarts the exploration."""
        self._mind = self._actor.new_mind(1)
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
        """The best action for one observation or, with `explore`, one chosen as in training.

        `reward` and `cost` are those of the episode's step before, if it has one. Only `dt` needs
        the first, and only a policy trained with Saute the second. For a team, `obs`, `mask` and
        the result are dicts by agent. Its `state` never changes an action: it only keeps a
        critic's memory up to date, for `value`.
        """
        seen, mind = self._read(self._completed(obs), mask, state), self._told(cost, reward)
        if mind.earned is not None and reward is None and not mind.fresh[0]:
            raise OptionError(
                f"{self._origin.algo} counts the rewards of its episode, so it needs that of each "
                "step: act(obs, reward=reward), and reset() when an episode starts."
            )
        if self._lacks_mask(seen):
            raise OptionError(
                "This policy was trained with action masks, so it needs one to act legally: "
                'act(obs, mask=info["action_mask"]), which for a team is a dict by agent.'
            )
        tick, self._tick = np.uint32(self._tick), (self._tick + 1) % 2**31
        actions, _, decision = self._actor.act(
            self._blocks, mind, seen, self._key, tick, explore=bool(explore)
        )
        self._mind = mind.after(decision.memory, np.zeros(1, bool))
        return self._answer(actions, seen)

    @in_32_bits()
    def value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        """The critic's discounted return from `obs`, in the environment's own units.

        It leaves the memory as it is, so with memory call it before `act` on the same observation.
        A team's return is the mean over its agents. A central critic needs the global `state`.
        """
        seen, mind = self._read(obs, mask, state), self._told(cost)
        return self._actor.value(self._blocks, mind, seen, of_cost=False).item()

    @in_32_bits()
    def cost_value(
        self, obs: Any, *, mask: Any = None, cost: float | None = None, state: Any = None
    ) -> float:
        """As `value`, for the discounted cost. Constrained algorithms have such a critic."""
        seen, mind = self._read(obs, mask, state), self._told(cost)
        return self._actor.value(self._blocks, mind, seen, of_cost=True).item()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one file, which `canter.load` opens. To replace any but a policy, `overwrite`."""
        check_replaceable(as_path(path), KIND, overwrite)
        self._write(as_path(path))

    @entry_point
    def export(self, path: PathLike, *, overwrite: bool = False) -> Export:
        """Write an ONNX model of `act`, once ONNX Runtime has given the same actions with it.

        It replaces an earlier export, and any other file only with `overwrite`.
        """
        without_telemetry()
        for module in ("onnx", "onnxruntime"):
            import_extra(module, "Exporting", "onnx")
        from canter.run.export.exporting import export  # which needs both

        return export(self, as_path(path), overwrite)

    def _write(self, path: Path, score: float | None = None) -> None:
        header = {
            **self._origin.to_json(),
            "options": self._actor.algo.model_dump(mode="json"),
            "spec": self._actor.spec.to_json(),
            "score": score,
        }
        write_arrays(path, KIND, header, named(self._weights))

    def _completed(self, obs: Any) -> Any:
        """Acting needs none of the critics' keys, unless a bounds rule might read them."""
        keys = critic_only_keys(self._actor.algo)
        if not keys or self._actor.rule is not None or not isinstance(obs, Mapping):
            return obs
        return {key: blank(self.observation_space[key]) for key in keys if key != KEY} | dict(obs)

    def _told(self, cost: Any, reward: Any = None) -> Mind:
        mind = self._mind
        if mind.fresh[0] or (mind.spent is None and mind.earned is None):
            return mind
        if mind.spent is not None and cost is None:
            raise OptionError(
                "This policy was trained with Saute, so it needs the cost of each step to know its "
                'budget: act(obs, cost=info["cost"]), and reset() when an episode starts.'
            )
        told = _Told(reward=reward, cost=cost)
        return mind.told(*(None if x is None else np.array([x]) for x in (told.reward, told.cost)))

    def _lacks_mask(self, seen: Obs) -> bool:
        return self._actor.spec.masked and seen.mask is None

    def _answer(self, actions: Any, seen: Obs) -> Any:
        return unbatch(self.action_space, actions)[0]

    def _read(self, obs: Any, mask: Any, state: Any) -> Obs:
        if state is not None:
            raise OptionError(
                "state is the global state of a team, but this is one agent's policy."
            )
        try:
            self._frames.write(0, obs)
        except EnvError as error:
            raise EnvError(f"{error} A policy takes one observation at a time.") from None
        value = self._frames.snapshot().value
        self._check(value, "the caller")
        mask = find_mask(obs, None) if mask is None else mask
        return Obs(value, None if mask is None else read_mask(mask, self._actor.spec)[None])

    def __repr__(self) -> str:
        bounds = f" under {self._origin.bounds}" if self._origin.bounds else ""
        return (
            f"<canter.Policy: {self._origin.algo} for {self._origin.env or 'logged data'}{bounds}>"
        )
