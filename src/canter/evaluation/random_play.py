"""A short stretch of legal random actions, and what it shows of an environment."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.experience import Obs
from canter.core.spaces import label, leaves, pick
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.observations import check_outcome, observation_checker
from canter.envs.probe import random_action
from canter.envs.team_actions import AnyRule, action_map
from canter.envs.vec_env import Outcome, VecEnv

LONGEST_SECONDS = 20


@dataclass
class Play:
    """A team's rewards and costs are means over its agents."""

    rewards: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)  # of the steps that reported one
    legal: list[float] = field(default_factory=list)  # shares of the choices
    seconds: list[float] = field(default_factory=list)  # for one env's step
    episodes: list[tuple[float, float, int, bool]] = field(default_factory=list)  # and if it ended
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of each Box
    outside: set[str] = field(default_factory=set)  # the Boxes whose limits were passed

    def look(self, spec: Spec, obs: Obs) -> None:
        if not isinstance(spec, TeamSpec):
            self._measure("observation", spec.observation_space, obs.value)
        for index, (agent, own) in enumerate(getattr(spec, "members", {}).items()):
            if obs.alive is not None and obs.alive[:, index].all():
                value = spec.own_observations(obs.value, index)  # type: ignore[attr-defined]
                self._measure(f"observation[{agent!r}]", own.observation_space, value)
        if obs.mask is not None:
            self.legal.append(float(obs.mask.mean()))

    def _measure(self, name: str, space: spaces.Space, value: Any) -> None:
        for path, leaf in leaves(space):
            if isinstance(leaf, spaces.Box) and (x := pick(value, path)).size:
                lowest, highest = self.ranges.get(key := label(name, path), (np.inf, -np.inf))
                self.ranges[key] = min(lowest, float(x.min())), max(highest, float(x.max()))
                self.outside |= {key} if ((x < leaf.low) | (x > leaf.high)).any() else set()


def play_at_random(
    vec_env: VecEnv, spec: Spec, rule: AnyRule | None, steps: int, seed: int
) -> Play:
    play, actions, generator = Play(), action_map(spec), np.random.default_rng(seed)
    obs, check_obs, sums = (
        vec_env.reset(seed),
        observation_checker(spec),
        np.zeros((vec_env.size, 3)),
    )
    check_obs(obs)
    deadline = time.perf_counter() + LONGEST_SECONDS
    while len(play.rewards) < steps and (time.perf_counter() < deadline or not play.rewards):
        play.look(spec, obs)
        bounds = None if rule is None else rule.on_host(obs)
        action = actions.to_env(random_action(spec, obs, generator), bounds)
        started = time.perf_counter()
        outcome = vec_env.step(action)
        play.seconds.append((time.perf_counter() - started) / vec_env.size)
        check_outcome(outcome, check_obs)
        real = np.ones(vec_env.size, bool) if obs.alive is None else _by_copy(obs.alive) > 0
        _count(play, outcome, real, sums)
        obs = outcome.obs
    return play


def _by_copy(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1).mean(1)


def _count(play: Play, outcome: Outcome, real: np.ndarray, sums: np.ndarray) -> None:
    reward = _by_copy(outcome.reward)
    cost = np.zeros_like(reward) if outcome.cost is None else _by_copy(outcome.cost)
    play.rewards += reward[real].tolist()
    play.costs += [] if outcome.cost is None else cost[real].tolist()
    sums[real] += np.stack([reward, cost, np.ones_like(reward)], 1)[real]
    for env_id in np.flatnonzero(outcome.last & real):
        total, spent, length = sums[env_id].tolist()
        cut = (outcome.truncated[env_id] & ~outcome.terminated[env_id]).any()
        play.episodes.append((total, spent, int(length), not cut))
        sums[env_id] = 0
