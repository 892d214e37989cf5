"""EnvPool's version of a Gymnasium task, whose envs step on threads of compiled code."""

import warnings
from typing import Any

import numpy as np

from canter.core.arrays import Tree, arrays_in
from canter.core.errors import EnvError, OptionError
from canter.core.experience import Obs
from canter.core.spaces import same_layout, same_space
from canter.core.spec import Spec
from canter.envs.actions import ActionMap
from canter.envs.observations import ObservationBatch
from canter.envs.probe import random_action
from canter.envs.vec_env import Outcome, VecEnv
from canter.system.extras import import_extra

COMPARED_STEPS = 200
OFTEN = 0.1  # of the steps; by chance, a rare contact may occur in only one version


class EnvPoolVecEnv(VecEnv):
    def __init__(self, env_id: str, spec: Spec, time_limit: int | None, size: int, threads: int):
        self._envpool = import_extra("envpool", 'backend="envpool"', "envpool")
        if env_id not in self._envpool.list_all_envs():
            raise OptionError(f'EnvPool has no {env_id}. Use backend="host".')
        theirs = self._envpool.make_spec(env_id)
        with warnings.catch_warnings(action="ignore"):  # of its own float64 limits
            shown, taken = theirs.gymnasium_observation_space, theirs.gymnasium_action_space
        if not (same_layout(shown, spec.observation_space) and _alike(taken, spec.action_space)):
            raise EnvError(
                f"EnvPool's {env_id} goes from {shown} to {taken}, unlike Gymnasium's. "
                'Use backend="host".'
            )
        self.size, self._id, self._observations = size, env_id, ObservationBatch(spec, size)
        self._keywords = {"num_envs": size, "num_threads": threads}
        self._keywords |= {"max_episode_steps": time_limit} if time_limit else {}
        self._env: Any = None

    def check_against(self, gymnasiums: VecEnv, spec: Spec) -> None:
        """Refuse a version in which an entry stands still that moves in the other."""
        moves = [_share_of_moves(vec_env, spec) for vec_env in (self, gymnasiums)]
        in_one = np.where(np.min(moves, 0) == 0, np.max(moves, 0), 0)
        if differing := np.count_nonzero(in_one > OFTEN):
            raise EnvError(
                f"EnvPool's {self._id} is another task than Gymnasium's: {differing} entries of "
                'the observation change in only one of them. Use backend="host".'
            )

    def reset(self, seed: int) -> Obs:
        self.close()  # its seed is fixed when it is made
        with warnings.catch_warnings(action="ignore"):
            self._env = self._envpool.make_gymnasium(self._id, seed=seed, **self._keywords)
            self._observations.write(slice(None), self._env.reset()[0])
        return self._observations.snapshot()

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        value, reward, terminated, truncated, _ = self._env.step(actions)
        self._observations.write(slice(None), value)
        obs = next_obs = self._observations.snapshot()
        ended = np.flatnonzero(terminated | truncated).astype(np.int32)
        if len(ended):  # at once, or their next step would be a filler
            values, info = self._env.reset(ended)
            for env_id, value in zip(info["env_id"].tolist(), values, strict=True):
                self._observations.write(env_id, value)
            obs = self._observations.snapshot()
        return Outcome(reward, None, next_obs, terminated, truncated, obs)

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()


def _share_of_moves(vec_env: VecEnv, spec: Spec) -> np.ndarray:
    """Count, for each entry of the observation, the share of random steps in which it changes."""
    luck, actions = np.random.default_rng(0), ActionMap(spec.action_space)
    obs, moves = vec_env.reset(0), []
    for _ in range(COMPARED_STEPS):
        outcome = vec_env.step(actions.to_env(random_action(spec, obs, luck), None))
        before, after = (
            np.hstack([x.reshape(vec_env.size, -1) for _, x in arrays_in(seen.value)])
            for seen in (obs, outcome.next_obs)
        )
        moves.append((before != after).mean(0))
        obs = outcome.obs
    return np.mean(moves, 0)


def _alike(theirs: Any, ours: Any) -> bool:
    """EnvPool takes float64 where Gymnasium takes float32."""
    if hasattr(theirs, "low") and hasattr(ours, "low") and theirs.shape == ours.shape:
        return np.allclose([theirs.low, theirs.high], [ours.low, ours.high])
    return same_space(theirs, ours)
