"""Whatever a user passes as an environment, and the pools that can be made of it."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from types import ModuleType
from typing import Any

from gymnasium import Wrapper, registry
from gymnasium.vector import VectorEnv

from canter.core.credentials import redacted
from canter.core.errors import CanterError, EnvError, OptionError, summary
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.envs.gym.atari import AtariGame
from canter.envs.gym.envpool import EnvPoolVecEnv
from canter.envs.gym.registered import Registered, registry_entry
from canter.envs.gym.sync import ONE_INSTANCE
from canter.envs.gym.vector import GymVecEnv
from canter.envs.jax.batched import JaxVecEnv
from canter.envs.jax.batched_team import batch_jax_env
from canter.envs.jax.env import JaxEnv, JaxTeamEnv
from canter.envs.jax.ports import pettingzoo_port_of, port_of
from canter.envs.pettingzoo.registered import (
    PettingZooRegistered,
    is_team,
    pettingzoo_entry,
    team_spec,
)
from canter.envs.pettingzoo.sync import sync_vec_env
from canter.envs.vec_env import VecEnv
from canter.envs.workers import EnvRecipe
from canter.jaxutil.precision import with_users_x64
from canter.system.imports import import_attribute
from canter.system.keywords import refuse_markers

# Copies to evaluate on, where making them is known to be cheap.
EVALUATION_ENVS = 16
MOST_PYTHON_ENVS = 10_000


class EnvFactory(ExitStack):
    """As a context manager, it closes every environment that it made."""

    def __init__(
        self, env: Any, env_kwargs: dict[str, Any] | None = None, preprocess: str | None = None
    ):
        super().__init__()
        if not isinstance(env_kwargs, dict | None):
            raise OptionError(f"env_kwargs must be a dict, not {env_kwargs!r}.")
        refuse_markers("env_kwargs", env_kwargs)
        redacted(env_kwargs)  # so that messages hide its credentials
        if preprocess not in (None, "none", "atari"):
            raise OptionError(f'preprocess must be "atari" or "none", not {preprocess!r}.')
        self.preprocess = None if preprocess == "none" else preprocess
        self.id: str | None = None
        self.jax_env: JaxEnv | None = None  # the environment itself, or its JAX port
        self._make: Callable[[], Any] | None = None
        self._time_limit: int | None = None
        self._made: list[Any] = []

        if isinstance(env, str) and ":" in env:
            env = import_attribute(env, required=False) or env.partition(":")[2]
        if self.preprocess and not isinstance(env, str):
            raise OptionError(f'preprocess="{preprocess}" needs the id of a game as env.')
        if isinstance(env, ModuleType):  # as PettingZoo's environments are imported
            env = getattr(env, "parallel_env", getattr(env, "env", env))
        if isinstance(env, str) and env not in registry and (entry := pettingzoo_entry(env)):
            self._make, self.id = PettingZooRegistered(entry, env_kwargs or {}), entry.id
            self.jax_env = None if env_kwargs else pettingzoo_port_of(entry)
        elif isinstance(env, str):
            maker = AtariGame if self.preprocess else Registered
            self._make = registered = maker(registry_entry(env), env_kwargs or {})
            self.id, self._time_limit = env, registered.time_limit
            self.jax_env = None if env_kwargs else port_of(registered.entry)
        elif isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
            self._make = partial(env, **(env_kwargs or {}))
        elif env_kwargs:
            raise OptionError("env_kwargs need an id, a class or a function, not an instance.")
        self._first = env if self._make is None else self._new()
        self._first_is_free = self._make is not None
        self.callback(self._close_first)
        try:
            self.spec = _spec_of(self._first)
        except CanterError:
            self.close()
            raise
        if isinstance(self._first, JaxEnv):
            self.jax_env = self._first

    @property
    def fixed_size(self) -> int | None:
        """Return the number of copies, if that is not Canter's to choose."""
        if isinstance(self._first, VectorEnv):
            return self._first.num_envs
        return None if self.can_copy else 1

    @property
    def instance(self) -> Any:
        """Return the first env."""
        return self._first

    @property
    def can_copy(self) -> bool:
        return self._make is not None or isinstance(self._first, JaxEnv)

    @property
    def time_limit(self) -> int | None:
        """Return the time limit, as far as that can be told.

        An environment may also truncate by itself.
        """
        holders = self._first, getattr(self._first, "spec", None)
        declared = (getattr(holder, "max_episode_steps", None) for holder in holders)
        limits = self._time_limit, *declared, getattr(_core(self._first), "max_cycles", None)
        return next((int(x) for x in limits if x is not None and 0 < x < math.inf), None)

    def shares_instance_with(self, other: "EnvFactory") -> bool:
        return not isinstance(self._first, JaxEnv) and _core(self._first) is _core(other._first)

    def evaluation_vec_env(self, episodes: int) -> VecEnv:
        cheap = self.id is not None or self.jax_env is not None
        size = self.fixed_size or (min(episodes, EVALUATION_ENVS) if cheap else 1)
        return self.vec_env(size, with_state=False)

    def vec_env(
        self, size: int, workers: int = 0, *, with_state: bool = True, timeout: float | None = None
    ) -> VecEnv:
        spec = self.spec if with_state else self.spec.without_state()
        if size > MOST_PYTHON_ENVS and not isinstance(self._first, JaxEnv | VectorEnv):
            raise OptionError(
                f"n_envs={size:,} is too many: Canter makes at most {MOST_PYTHON_ENVS:,} copies "
                "of a Python environment."
            )
        if workers:
            vec_env = self.recipe(spec, "workers", timeout).vec_env(range(size), workers)
        else:
            vec_env = self._local_vec_env(spec, size)
        self.callback(vec_env.close)
        return vec_env

    def envpool(self, size: int, threads: int) -> VecEnv:
        made = self._make
        if not (self.id and type(made) is Registered and set(made.kwargs) <= {"max_episode_steps"}):
            raise OptionError(
                'backend="envpool" needs the Gymnasium id of a task as env, with no preprocessing, '
                "and no env_kwargs but max_episode_steps."
            )
        sample, vec_env = (
            EnvPoolVecEnv(self.id, self.spec, self._time_limit, n, threads) for n in (1, size)
        )
        with closing(sample):
            sample.check_against(self.vec_env(1), self.spec)
        self.callback(vec_env.close)
        return vec_env

    def recipe(self, spec: Spec, for_whom: str, timeout: float | None) -> EnvRecipe:
        if self._make is None or isinstance(self._first, JaxEnv | VectorEnv):
            raise OptionError(
                f"{for_whom} need an id, or a class or function that makes one ordinary "
                f"environment, not a {type(self._first).__name__} instance."
            )
        return EnvRecipe(self._make, spec, self._time_limit, timeout)

    def _local_vec_env(self, spec: Spec, size: int) -> VecEnv:
        if isinstance(self._first, JaxEnv):
            return JaxVecEnv(batch_jax_env(self._first, spec), spec, size)
        owned = self._make is not None
        if isinstance(self._first, VectorEnv):
            return _with_users_x64(GymVecEnv(self._take(), spec, owned=owned))
        envs = [self._take() for _ in range(size)]
        return _with_users_x64(sync_vec_env(envs, spec, self._time_limit, owned=owned))

    def _take(self) -> Any:
        if self._make is None or self._first_is_free:
            self._first_is_free = False
            return self._first
        return self._new()

    def _new(self) -> Any:
        assert self._make is not None
        try:
            env = with_users_x64(self._make)()
        except CanterError:
            raise
        except Exception as error:
            which, advice = ("a second copy of ", f" {ONE_INSTANCE}") if self._made else ("", "")
            cause = summary(error)
            raise EnvError(f"Making {which}the environment raised {cause}{advice}") from error
        if any(_core(env) is other for other in self._made):
            raise EnvError(
                "The function returned the same environment twice. Let it make a new one on each "
                "call, or pass the instance itself."
            )
        self._made.append(_core(env))
        return env

    def _close_first(self) -> None:
        if self._first_is_free and hasattr(self._first, "close"):
            self._first.close()


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _spec_of(env: Any) -> Spec:
    if isinstance(env, VectorEnv):
        first = next(iter(getattr(env, "envs", ())), env)
        spaces = env.single_observation_space, env.single_action_space
        return Spec(*spaces, stack_size=_stack_size(first))
    if isinstance(env, JaxTeamEnv):
        own = env.observation_space, env.action_space
        return TeamSpec.of(dict.fromkeys(env.possible_agents, own), env.state_space)
    if hasattr(env, "step_env") and hasattr(env, "reset_env"):
        raise EnvError(
            "This looks like a gymnax environment. Write a canter.JaxEnv that calls its reset_env "
            "and step_env, or pass gymnax.wrappers.gym.GymnaxToGymWrapper(env, params)."
        )
    if is_team(env):
        return team_spec(env)
    if hasattr(env, "step_wait"):
        raise EnvError(
            "This looks like a Stable-Baselines3 VecEnv. Pass the environment inside it, or a "
            "Gymnasium vector environment."
        )
    for needed in ("reset", "step", "observation_space", "action_space"):
        if not hasattr(env, needed):
            raise EnvError(
                f"A {type(env).__name__} is not an environment, as it has no {needed}. Pass a "
                "Gymnasium or PettingZoo id, an environment, or a class or function that makes one."
            )
    return Spec(env.observation_space, env.action_space, stack_size=_stack_size(env))


def _stack_size(env: Any) -> int:
    """Return the stack size that Gymnasium's `FrameStackObservation` declares."""
    while not hasattr(env, "stack_size") and isinstance(env, Wrapper):
        env = env.env
    size = getattr(env, "stack_size", 1)
    return size if isinstance(size, int) else 1


def _with_users_x64(vec_env: VecEnv) -> VecEnv:
    for name in ("reset", "step"):
        setattr(vec_env, name, with_users_x64(getattr(vec_env, name)))
    return vec_env
