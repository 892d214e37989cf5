"""What an environment holds or offers that Canter will not keep or obey."""

import inspect
from collections.abc import Iterator
from typing import Any

from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv

from canter.envs.gym.sync import mask_method
from canter.envs.jax.env import JaxEnv
from canter.envs.masks import KEY, MISNAMED

_STATISTICS = {
    "obs_rms": "standardises observations with statistics that are not saved with the policy, so "
    "the policy will act otherwise once it is loaded or evaluated. Remove it: Canter does the same "
    "with norm_obs, and saves that.",
    "return_rms": "scales rewards with statistics that are not saved, so returns and values are in "
    "shifting units. Remove it: Canter does the same with norm_reward.",
}


def ignored_features(env: Any) -> Iterator[str]:
    layers = list(_layers(env))
    for layer in layers:
        for name in _STATISTICS.keys() & getattr(layer, "__dict__", {}).keys():
            yield f"{type(layer).__name__} {_STATISTICS[name]}"
    if isinstance(layers[-1], AsyncVectorEnv):
        held = (name for name in _STATISTICS if any(layers[-1].call("has_wrapper_attr", name)))
        yield from (f"A wrapper of the envs {_STATISTICS[name]}" for name in held)
    space = getattr(env, "observation_space", None)
    is_shown = isinstance(space, spaces.Dict) and KEY in space.spaces
    if is_shown or mask_method(layers[-1]) or mask_method(env) or isinstance(env, JaxEnv):
        return
    for name in sorted({KEY, *MISNAMED}):
        if any(inspect.isfunction(getattr(type(layer), name, None)) for layer in layers):
            yield (
                f"The environment has a method {name}(), which Canter does not call. Unless "
                f'info["{KEY}"] holds the same, name it action_masks(), with a flag per choice.'
            )


def _layers(env: Any) -> Iterator[Any]:
    """Its wrappers and itself, and then those of a vector environment's first env."""
    while env is not None:
        yield env
        own = getattr(env, "__dict__", {})
        env = own.get("env") or next(iter(own.get("envs", ())), None)
