"""Ordinary Gymnasium environments, stepped one after another in this process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from canter.core.arrays import Tree
from canter.core.errors import CanterError, EnvError, summary
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.actions import unbatch
from canter.envs.masks import find_mask, warn_if_misnamed
from canter.envs.observations import ObservationBatch
from canter.envs.vec_env import Outcome, VecEnv

ONE_INSTANCE = (
    "If the simulator allows one instance in a process, give each env its own with workers equal "
    "to n_envs, and set eval_episodes=1 or pass a function in place of an id."
)


class SyncVecEnv(VecEnv):
    """It holds Python environments, of one agent or of a team."""

    def __init__(self, envs: list[Any], owned: bool, first_number: int):
        self.size = len(envs)
        self._envs, self._owned, self._first_number = envs, owned, first_number

    def close(self) -> None:
        envs, self._envs = self._envs, []
        for env in envs:
            if self._owned and hasattr(env, "close"):
                env.close()

    def render(self) -> Any:
        try:
            return self._envs[0].render()
        except Exception as error:
            raise self._locate_error(0, "render", error) from error

    def _locate_error(self, env_id: int, call: str, error: Exception) -> CanterError:
        who = f"Environment {self._first_number + env_id}"
        if isinstance(error, CanterError):
            return type(error)(f"{who}: {error}")
        is_extra = call == "reset" and self._first_number + env_id > 0
        advice = f" {ONE_INSTANCE}" if is_extra else ""
        return EnvError(f"{who} raised in {call}: {summary(error)}{advice}")


class Copies(SyncVecEnv):
    def __init__(
        self,
        envs: list[Any],
        spec: Spec,
        *,
        time_limit: int | None = None,
        owned: bool = True,
        first_number: int = 0,
    ):
        super().__init__(envs, owned, first_number)
        self._spec, self._time_limit = spec, time_limit
        self._mask_methods = [mask_method(env) for env in envs]
        self._observations = ObservationBatch(spec, self.size)
        self._elapsed = [0] * self.size

    def reset(self, seed: int) -> Obs:
        for env_id in range(self.size):
            self._reset(env_id, seed=seed + env_id)
        return self._observations.snapshot()

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        rewards, costs = np.zeros(self.size), None
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        ended = []
        for env_id, action in enumerate(unbatch(self._spec.action_space, actions)):
            if playing is not None and not playing[env_id]:
                continue
            try:
                rewards[env_id], cost, ends, cut = self._step(env_id, action)
            except Exception as error:
                raise self._locate_error(env_id, "step", error) from error
            if cost is not None:
                costs = np.zeros(self.size) if costs is None else costs
                costs[env_id] = cost
            if ends or cut:
                terminated[env_id], truncated[env_id] = ends, cut
                ended.append(env_id)
        obs = next_obs = self._observations.snapshot()
        if playing is not None:  # the others rest on their last observation
            obs = obs._replace(alive=playing & ~(terminated | truncated))
        elif ended:
            for env_id in ended:
                self._reset(env_id)
            obs = self._observations.snapshot()
        return Outcome(rewards, costs, next_obs, terminated, truncated, obs)

    def _reset(self, env_id: int, **seed: int) -> None:
        try:
            result = self._envs[env_id].reset(**seed)
            if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
                raise EnvError("reset must return (observation, info).")
            obs, info = result
            self._observations.write(env_id, obs)
            self._observations.write_mask(env_id, find_mask(obs, info, self._mask_methods[env_id]))
        except Exception as error:
            raise self._locate_error(env_id, "reset", error) from error
        if seed and not self._observations.masked and self._spec.branches:
            warn_if_misnamed(obs, info)
        self._elapsed[env_id] = 0

    def _step(self, env_id: int, action: Any) -> tuple[float, float | None, bool, bool]:
        result = self._envs[env_id].step(action)
        if len(result) == 5:
            obs, reward, terminated, truncated, info = result
            cost = info.get("cost") if info else None
        elif len(result) == 6:
            obs, reward, cost, terminated, truncated, info = result
        else:
            raise EnvError(
                "step must return (observation, reward, terminated, truncated, info), but it "
                f"returned {len(result)} values. One `done` flag cannot tell a time limit from "
                "a true ending."
            )
        self._elapsed[env_id] += 1
        truncated = truncated or self._elapsed[env_id] == self._time_limit
        self._observations.write(env_id, obs)
        if info or self._observations.masked:
            mask = None if terminated else find_mask(obs, info, self._mask_methods[env_id])
            self._observations.write_mask(env_id, mask, ended=bool(terminated or truncated))
        cost = None if cost is None else as_number("cost", cost)
        reward = reward if type(reward) is float else as_number("reward", reward)
        return reward, cost, bool(terminated), bool(truncated)


def _is_info(info: Any) -> bool:
    return info is None or hasattr(info, "get")


def as_number(name: str, value: Any) -> float:
    if isinstance(value, float | int):
        return value
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise EnvError(f"The {name} must be one number, not {value!r}.")
    return array.item()


def mask_method(env: Any) -> Callable[[], Any] | None:
    try:
        masks = env.get_wrapper_attr("action_masks")
    except AttributeError:
        masks = getattr(env, "action_masks", None)
    return masks if callable(masks) else None
