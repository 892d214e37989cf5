"""A user's Gymnasium vector environment, in any autoreset mode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from canter.core.arrays import Tree
from canter.core.errors import EnvError, summary
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.gym.sync import as_number
from canter.envs.masks import KEY, find_mask, warn_if_misnamed
from canter.envs.observations import ObservationBatch
from canter.envs.vec_env import Outcome, VecEnv


class GymVecEnv(VecEnv):
    """In next-step mode, the call after an episode's end only resets that env.

    Such a filler step is marked as not alive, which keeps it out of all learning and counting.
    """

    def __init__(self, env: VectorEnv, spec: Spec, *, owned: bool):
        self.size = env.num_envs
        self._env, self._owned, self._has_choices = env, owned, bool(spec.branches)
        # Vector environments made from one class can share one metadata dict, so it comes second.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self._masks_method = _masks_method(env)
        self._observations = ObservationBatch(spec, self.size)
        self._everyone = np.ones(self.size, bool)
        self._alive = self._everyone
        _keep_costs_real(env.unwrapped)

    def reset(self, seed: int) -> Obs:
        obs, info = self._call("reset", seed=seed)
        self._alive = self._everyone
        self._observe(obs, info, self._everyone, ended=~self._everyone)
        if not self._observations.masked and self._has_choices:
            warn_if_misnamed(obs, info)
        return self._current()

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        result = self._call("step", actions)
        if len(result) == 6:
            obs, reward, cost, terminated, truncated, info = result
        else:
            obs, reward, terminated, truncated, info = result
            cost = info.get("cost") if isinstance(info, dict) else None
        if not isinstance(info, dict):
            raise EnvError("A vector environment's info must be one dict, so drop DictInfoToList.")
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        ended = terminated | truncated
        reward = np.where(self._alive, np.reshape(reward, self.size), 0.0)
        cost = None if cost is None else np.where(self._alive, np.reshape(cost, self.size), 0.0)
        self._observe(obs, info, self._everyone, ended)
        next_obs = self._observations.snapshot()

        if self._mode is AutoresetMode.NEXT_STEP:
            self._alive = ~ended
        elif ended.any() and self._mode is AutoresetMode.DISABLED:
            obs, info = self._call("reset", options={"reset_mask": ended.copy()})
            self._observe(obs, info, ended, ended=~self._everyone)
        elif ended.any():
            next_obs = self._final(info, ended)
            if len(result) == 5:
                final = info.get("final_info", {}).get("cost")
                if final is not None or cost is not None:
                    cost = np.where(ended, _or_zero(final), _or_zero(cost))
            self._observe(obs, info, ended, ended=~self._everyone)
        return Outcome(reward, cost, next_obs, terminated, truncated, self._current())

    def close(self) -> None:
        if self._owned:
            self._env.close()

    def _call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            return getattr(self._env, method)(*arguments, **keywords)
        except Exception as error:
            cause = summary(error)
            raise EnvError(f"The vector environment raised in {method}: {cause}") from error

    def _current(self) -> Obs:
        obs = self._observations.snapshot()
        return obs._replace(alive=self._alive) if self._mode is AutoresetMode.NEXT_STEP else obs

    def _observe(self, obs: Tree, info: dict, env_ids: np.ndarray, ended: np.ndarray) -> None:
        """Take in a batch of observations, and the masks of `env_ids`."""
        self._observations.write(slice(None), obs)
        masks = find_mask(obs, info, self._masks_method)
        if masks is not None or self._observations.masked is not False:
            for env_id in np.flatnonzero(env_ids).tolist():
                self._observations.write_mask(
                    env_id, _row(masks, info, env_id), ended=ended[env_id]
                )

    def _final(self, info: dict, ended: np.ndarray) -> Obs:
        """In same-step mode, an episode's last observation and mask come in the info."""
        if "final_obs" not in info:
            raise EnvError('This same-step vector environment does not give info["final_obs"].')
        final_info = info.get("final_info", {})
        for env_id in np.flatnonzero(ended).tolist():
            obs = info["final_obs"][env_id]
            mask = _row(final_info.get(KEY), final_info, env_id)
            self._observations.write(env_id, obs)
            self._observations.write_mask(env_id, find_mask(obs, {KEY: mask}), ended=True)
        return self._observations.snapshot()


def _keep_costs_real(env: Any) -> None:
    """Gymnasium gives all costs the type of the first env's, so a 0 would round the others."""
    if "_add_info" not in vars(env):
        env._add_info = partial(_add_info, env)


def _add_info(env: Any, infos: dict, info: dict, env_id: int) -> dict:
    real = {"cost": as_number("cost", info["cost"]) * 1.0} if info.get("cost") is not None else {}
    return type(env)._add_info(env, infos, info | real, env_id)


def _or_zero(cost: Any) -> Any:
    return 0.0 if cost is None else np.ravel(cost).astype(float)


def _row(masks: Any, info: dict, env_id: int) -> Any:
    """Return one env's mask. Gymnasium notes under `_key` which envs gave a key of the info."""
    if masks is None or (f"_{KEY}" in info and not info[f"_{KEY}"][env_id]):
        return None
    if isinstance(masks, tuple):
        return tuple(_row(part, {}, env_id) for part in masks)
    if isinstance(masks, dict):
        return {key: _row(part, {}, env_id) for key, part in masks.items() if f"{key}"[0] != "_"}
    return masks[env_id]


def _masks_method(env: VectorEnv) -> Callable[[], Any] | None:
    inner = env.unwrapped
    if hasattr(inner, "action_masks"):
        return inner.action_masks
    if hasattr(inner, "call") and all(inner.call("has_wrapper_attr", "action_masks")):
        return lambda: list(inner.call("action_masks"))
    return None
