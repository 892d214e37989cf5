"""Gymnasium's own checker, kept to the actions that masks and bounds allow."""

import re
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import check_env

from canter.core.errors import summary
from canter.core.spec import Spec
from canter.envs.actions import ActionMap, unbatch
from canter.envs.gym.sync import mask_method
from canter.envs.masks import find_mask
from canter.envs.observations import ObservationBatch
from canter.envs.probe import random_action
from canter.envs.team_actions import AnyRule

# The wrapper is ours, and Canter scales actions and observations itself.
_BESIDE_THE_POINT = "unwrapped version", "symmetric and normalized", "infinity", "not having a spec"


def findings(env: gym.Env, spec: Spec, rule: AnyRule | None) -> list[str]:
    failures = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            check_env(_Lawful(env, spec, rule), skip_render_check=True, skip_close_check=True)
        except (AssertionError, gym.error.Error) as error:
            failures.append(str(error) or summary(error))
        except Exception as error:
            failures.append(summary(error))
    said = [*failures, *(str(warning.message) for warning in caught)]
    plain = (" ".join(re.sub(r"\x1b\[\d+m|WARN: ", "", text).split()) for text in said)
    return [text for text in dict.fromkeys(plain) if not any(x in text for x in _BESIDE_THE_POINT)]


class _Lawful(gym.Wrapper):
    """The checker samples any action, and knows only steps of five values."""

    def __init__(self, env: gym.Env, spec: Spec, rule: AnyRule | None):
        super().__init__(env)
        self._own_spec, self._rule = spec, rule
        self._last: tuple[Any, Any] = None, None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        self._last = self.env.reset(seed=seed, options=options)
        return self._last

    def step(self, action: Any) -> Any:
        obs, reward, *_, terminated, truncated, info = self.env.step(self._legal(action))
        self._last = obs, info
        return obs, reward, terminated, truncated, info

    def _legal(self, action: Any) -> Any:
        spec, mask = self._own_spec, find_mask(*self._last, mask_method(self.env))
        if mask is None and self._rule is None:
            return action
        frames = ObservationBatch(spec, 1)
        frames.write(0, self._last[0])
        frames.write_mask(0, mask, ended=True)
        obs = frames.snapshot()
        # Always the same draw, since the checker repeats a step to see that it is deterministic.
        drawn = random_action(spec, obs, np.random.default_rng(0))
        bounds = None if self._rule is None else self._rule.on_host(obs)
        return unbatch(spec.action_space, ActionMap(spec.action_space).to_env(drawn, bounds))[0]
