"""Environments by their Gymnasium id. Imports no JAX, since workers make them too."""

import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id

from canter.core.errors import EnvError, suggestion
from canter.system.extras import needs_extra

# The extra that brings what each of Gymnasium's packages of environments needs.
_EXTRAS = {
    "gymnasium.envs.box2d": "box2d",
    "gymnasium.envs.mujoco": "mujoco",
    "canter.envs.tasks.velocity": "mujoco",
}


def registry_entry(env_id: str) -> EnvSpec:
    if env_id not in gym.registry and re.search("^ALE/|NoFrameskip", env_id):
        try:
            import_module("ale_py")  # which registers its games
        except ImportError as error:
            raise EnvError(needs_extra(env_id, "atari")) from error
    if env_id not in gym.registry:
        raise EnvError(f"There is not an environment {env_id!r}. {_nearest(env_id)}")
    return gym.registry[env_id]


def _nearest(env_id: str) -> str:
    advice = suggestion(env_id, gym.registry)
    if advice.startswith("Did you mean"):
        return advice
    return "For one that a module of yours defines or registers, write module:name."


@dataclass(frozen=True)
class Registered:
    """It makes copies without Gymnasium's checker and time limit, which reject a six-value step."""

    entry: EnvSpec
    kwargs: dict[str, Any]

    @property
    def time_limit(self) -> int | None:
        """Return the limit that whoever steps a env has to keep."""
        if self.entry.additional_wrappers:
            return None
        return self.kwargs.get("max_episode_steps") or self.entry.max_episode_steps

    def __call__(self) -> gym.Env:
        bare = self.kwargs | {"disable_env_checker": True}
        if not self.entry.additional_wrappers:  # which lie outside the limit, and may read it
            bare["max_episode_steps"] = -1
        try:
            return gym.make(self.entry, **bare)
        except (gym.error.DependencyNotInstalled, ImportError) as error:
            for package, extra in _EXTRAS.items():
                if str(self.entry.entry_point).startswith(package) and _is_missing(error):
                    raise EnvError(needs_extra(self.entry.id, extra)) from error
            newest = find_highest_version(self.entry.namespace, self.entry.name)
            if not _is_missing(error) and newest != self.entry.version:
                advice = f"Use {get_env_id(self.entry.namespace, self.entry.name, newest)}."
                raise EnvError(f"{self.entry.id} cannot be made here: {error} {advice}") from error
            raise


def _is_missing(error: Exception) -> bool:
    """Gymnasium also raises ImportError for a task that the installed MuJoCo cannot run."""
    return isinstance(error, gym.error.DependencyNotInstalled | ModuleNotFoundError)
