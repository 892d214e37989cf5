"""PettingZoo's ids and spaces. Imports no JAX, since workers make these environments too."""

import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.errors import CanterError, EnvError, suggestion, summary
from canter.core.team import TeamSpec
from canter.system.extras import needs_extra

_NAMESPACES = "mpe/", "atari/", "butterfly/", "classic/", "sisl/"
_TURNS = (
    "{} is turn-based (PettingZoo's AEC form). An agent's step there lasts until its own next "
    "turn, which Canter does not model: it takes only parallel environments, whose agents all "
    "act at once. Pass the parallel_env, if the game has one."
)


def pettingzoo_entry(env_id: str) -> Any:
    """Return PettingZoo's record of a parallel environment, or None if the id is not one of its."""
    is_its_own = env_id.startswith(_NAMESPACES)
    if not is_its_own and "pettingzoo" not in sys.modules:
        return None
    try:
        import_module("mpe2" if env_id.startswith("mpe/") else "pettingzoo")  # which registers
        from pettingzoo import aec_registry, parallel_registry, spec
        from pettingzoo.env_registry.exceptions import PettingZooRegistryError
    except ImportError as error:
        raise EnvError(needs_extra(env_id, "multiagent")) from error

    def find(form: Any) -> Any:
        try:
            return spec(form, env_id)
        except PettingZooRegistryError:
            return None

    if entry := find("parallel"):
        return entry
    if find("aec"):
        raise EnvError(_TURNS.format(env_id))
    if is_its_own:
        advice = suggestion(env_id, parallel_registry | aec_registry)
        raise EnvError(f"There is not an environment {env_id!r}. {advice}")
    return None


@dataclass(frozen=True)
class PettingZooRegistered:
    entry: Any
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return import_module("pettingzoo").make("parallel", self.entry, **self.kwargs)


def is_team(env: Any) -> bool:
    by_agent = callable(getattr(env, "observation_space", None))
    return by_agent or hasattr(env, "possible_agents")


def team_spec(env: Any) -> TeamSpec:
    if hasattr(type(env), "agent_iter"):
        raise EnvError(_TURNS.format("This environment"))
    if not hasattr(env, "possible_agents"):
        raise EnvError(
            "This environment has no possible_agents, the list of all who may take part."
        )
    try:
        given = {a: (env.observation_space(a), env.action_space(a)) for a in env.possible_agents}
        return TeamSpec.of(given, _state_space(env))
    except CanterError:
        raise
    except Exception as error:
        raise EnvError(f"Reading the environment's spaces raised {summary(error)}") from error


def _state_space(env: Any) -> spaces.Space | None:
    """Many environments have a `state()`, but declare no space for it."""
    declared = getattr(env, "state_space", None)
    if not callable(getattr(env, "state", None)):
        return None
    try:
        env.state()
    except NotImplementedError:
        return None
    except Exception as error:  # as is its right, before a reset
        if isinstance(error, AttributeError) and error.name == "metadata":
            return None  # PettingZoo's own state() failed to word its NotImplementedError
        if isinstance(declared, spaces.Space):
            return declared
    if isinstance(declared, spaces.Space):
        return declared
    env.reset(seed=0)
    if not callable(getattr(getattr(env, "unwrapped", env), "state", env.state)):
        return None  # an attribute of the game's own has taken the method's name
    try:
        state = env.state()
    except NotImplementedError:
        return None
    try:
        return None if state is None else _space_of(state)
    except (TypeError, ValueError):
        warnings.warn(
            f"state() gives a {type(state).__name__} that is not made of arrays, so central "
            "critics see the joined observations in its place.",
            stacklevel=2,
        )
        return None


def _space_of(state: Any) -> spaces.Space:
    if isinstance(state, Mapping):
        return spaces.Dict({key: _space_of(part) for key, part in state.items()})
    array = np.asarray(state)
    if array.dtype.kind not in "biuf":
        raise TypeError(array.dtype)
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape)
