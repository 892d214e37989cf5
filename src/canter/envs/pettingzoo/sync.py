"""PettingZoo's parallel environments, stepped one after another in this process.

An agent acts from the step at which it is shown an observation until it is terminated or truncated.
One that leaves without either flag counts as terminated. An episode is over when nobody is left.
"""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from canter.core.arrays import Tree
from canter.core.errors import EnvError
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.actions import unbatch
from canter.envs.gym.sync import Copies, SyncVecEnv, as_number
from canter.envs.masks import find_mask, warn_if_misnamed
from canter.envs.pettingzoo.observations import TeamObservationBatch
from canter.envs.vec_env import Outcome

_RESULTS = "observations", "rewards", "terminations", "truncations", "infos"


class TeamCopies(SyncVecEnv):
    def __init__(
        self, envs: list[Any], spec: TeamSpec, *, owned: bool = True, first_number: int = 0
    ):
        super().__init__(envs, owned, first_number)
        self._spec, self._agents = spec, list(spec.members)
        self._observations = TeamObservationBatch(spec, self.size)
        self._alive = np.zeros((self.size, len(self._agents)), bool)
        self._ended = np.zeros_like(self._alive)  # and have not left the environment's list since
        self._masked = False

    def reset(self, seed: int) -> Obs:
        for env_id in range(self.size):
            self._reset(env_id, seed=seed + env_id)
        obs = self._observations.snapshot(self._alive)
        self._masked = obs.mask is not None
        return obs

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        members = self._spec.members.values()
        chosen = [unbatch(m.action_space, own) for m, own in zip(members, actions, strict=True)]
        acted = self._alive & (True if playing is None else playing[:, None])
        rewards, costs = np.zeros((2, *acted.shape))
        cut, reports_cost = np.zeros_like(acted), False
        for env_id in np.flatnonzero(acted.any(1)).tolist():
            moves = {
                self._agents[i]: chosen[i][env_id] for i in np.flatnonzero(acted[env_id]).tolist()
            }
            try:
                reports_cost |= self._step(
                    env_id, moves, rewards[env_id], costs[env_id], cut[env_id]
                )
            except Exception as error:
                raise self._locate_error(env_id, "step", error) from error
        terminated = ~(acted & (self._alive | cut))
        obs = next_obs = self._observations.snapshot(self._alive | cut)
        over = [] if playing is not None else np.flatnonzero(~self._alive.any(1)).tolist()
        for env_id in over:
            self._reset(env_id)
        if over or cut.any():
            obs = self._observations.snapshot(self._alive)
        if (obs.mask is not None) != self._masked:
            raise EnvError("There is an action mask now, but there was none at the first reset.")
        return Outcome(rewards, costs if reports_cost else None, next_obs, terminated, cut, obs)

    def _reset(self, env_id: int, **seed: int) -> None:
        try:
            result = self._envs[env_id].reset(**seed)
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise EnvError("reset must return (observations, infos).")
            shown = dict(self._observations.places("observations", result[0]))
            infos = dict(self._observations.places("infos", result[1] or {}))
            self._ended[env_id] = False
            self._observe(env_id, shown, infos, leaving=set(), cut=set())
            if not self._alive[env_id].any():
                raise EnvError(f"reset shows nothing to any of possible_agents, {self._agents}.")
        except Exception as error:
            raise self._locate_error(env_id, "reset", error) from error
        for index, own in shown.items() if seed and self._spec.branches else ():
            if find_mask(own, infos.get(index)) is None:
                warn_if_misnamed(own, infos.get(index))

    def _step(
        self, env_id: int, moves: dict, rewards: np.ndarray, costs: np.ndarray, cut: np.ndarray
    ) -> bool:
        """Fill in the three rows. Whether any agent reported a cost."""
        result = self._envs[env_id].step(moves)
        if len(result) != len(_RESULTS):
            raise EnvError(
                f"step must return ({', '.join(_RESULTS)}), but it returned {len(result)} values."
            )
        shown, rewarded, ends, cuts, infos = (
            dict(self._observations.places(name, by_agent or {} if name == "infos" else by_agent))
            for name, by_agent in zip(_RESULTS, result, strict=True)
        )
        for index, reward in rewarded.items():
            rewards[index] = as_number("reward", reward)
        charged = {i: info.get("cost") for i, info in infos.items() if isinstance(info, Mapping)}
        charged = {index: cost for index, cost in charged.items() if cost is not None}
        for index, cost in charged.items():
            costs[index] = as_number("cost", cost)
        terminated = {index for index, flag in ends.items() if flag}
        truncated = {index for index, flag in cuts.items() if flag} - terminated
        stopped = {index for index in truncated if self._alive[env_id, index]}
        cut[list(stopped)] = True
        self._observe(env_id, shown, infos, terminated | truncated, stopped)
        return bool(charged)

    def _observe(self, env_id: int, shown: dict, infos: dict, leaving: set, cut: set) -> None:
        """An agent that is `cut` without a last observation, or state, keeps the one before."""
        env, alive, ended = self._envs[env_id], self._alive[env_id], self._ended[env_id]
        listed = set(getattr(env, "agents", self._agents))
        for index, agent in enumerate(self._agents):
            ended[index] = agent in listed and (ended[index] or (alive[index] and index in leaving))
            stays = agent in listed and index not in leaving and not ended[index]
            obs = shown.get(index)
            alive[index] = stays and obs is not None
            if obs is not None and (stays or index in cut):
                self._observations.write(
                    env_id, index, obs, find_mask(obs, infos.get(index)), ended=not stays
                )
        if self._spec.state_space is not None and (cut or alive.any()):
            # Once nobody is left, a `state()` that is made of the agents' parts may well fail.
            with nullcontext() if alive.any() else suppress(Exception):
                self._observations.write_state(env_id, env.state())


def sync_vec_env(envs: list[Any], spec: Spec, time_limit: int | None, **more: Any) -> SyncVecEnv:
    if isinstance(spec, TeamSpec):
        return TeamCopies(envs, spec, **more)
    return Copies(envs, spec, time_limit=time_limit, **more)
