"""The short runs that the guarantees look at.

Compiling takes nearly all of a check's time, so each run has several features at once, and is
trained once for all the guarantees that are about it.
"""

import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from gymnasium import spaces

import canter
from canter.testing.jax_tasks import BoundedDrift, MaskedDrift, traceable_rule
from canter.testing.logs import play
from canter.testing.subject import Arrays, Subject, checkpoint_of
from canter.testing.tasks import Restricted

# Whatever adds state that a checkpoint could forget.
STATEFUL: dict[str, Any] = {
    "norm_obs": True,
    "norm_reward": True,
    "prioritized_replay": True,
    "return_steps": 2,
    "memory": "lstm",
    "noise_correlation": 0.5,
    "learning_rate": {"kind": "linear", "start": 0.01, "end": 0.001, "clock": "updates"},
}


@dataclass(frozen=True)
class SharedRun:
    env: Any
    run: canter.Run
    loaded: canter.Policy
    checkpoint: Arrays
    folder: tempfile.TemporaryDirectory  # which is removed with this object


def _shared_run(subject: Subject, env: Any, **options: Any) -> SharedRun:
    folder = tempfile.TemporaryDirectory()
    path, options = Path(folder.name), {"eval_every": 100, "eval_episodes": 2} | options
    run = subject.train(env, out=path, **options)
    assert run.updates > 0
    assert "eval/return" in run.metrics[-1]
    is_on_the_host = subject.has("collecting") and not isinstance(env(), canter.JaxEnv)
    assert run.backend == ("host" if is_on_the_host else "compiled")
    loaded = subject.load(path, bounds=options.get("bounds"), encoder=options.get("encoder"))
    return SharedRun(env, run, loaded, checkpoint_of(path), folder)


@lru_cache(8)
def on_the_host(subject: Subject, kind: str) -> SharedRun:
    """Train under masks and a NumPy bounds rule, whichever of them this kind of action has.

    With its usual actions it is also shown every kind of space, and a key for its critics alone.
    """
    is_usual = kind == subject.usual_actions and subject.has("spaces")
    env = partial(Restricted, kind, every_space=is_usual, images=subject.has("images"))
    options = subject.those_of({"critic_only": ["secret"]} if is_usual else {})
    options |= {"bounds": env().rule} if kind in ("continuous", "hybrid") else {}
    return _shared_run(subject, env, norm_obs=True, **options)


class Scaling(eqx.Module):
    scales: Any

    def __init__(self, space: spaces.Box, key: Any):
        self.scales = jnp.ones((3, *space.shape))

    def __call__(self, obs: Any) -> Any:
        return (self.scales * obs).ravel()


def _bounds_options(subject: Subject) -> dict[str, Any]:
    return {"bounds": traceable_rule} | subject.those_of({"bounds_map": "hyperbolic"})


def stateful_env(subject: Subject) -> Any:
    if subject.has("masks"):
        return partial(MaskedDrift, subject.actions_with("discrete"))
    return partial(BoundedDrift, subject.usual_actions)


@lru_cache(2)
def stateful_options(subject: Subject) -> dict[str, Any]:
    options = subject.those_of(STATEFUL) | {"steps": 640, "log_every": 64}
    options |= subject.those_of({"encoder": Scaling} if subject.has("spaces") else {})
    options |= {} if subject.has("masks") else _bounds_options(subject)
    if subject.needs("data"):
        options["data"] = play(stateful_env(subject), bounds=options.get("bounds"))
    return options


@lru_cache(2)
def stateful(subject: Subject) -> SharedRun:
    """Train compiled with all that has state, memory included, and with a user's encoder.

    It is under masks if it takes any, and else under bounds.
    """
    return _shared_run(subject, stateful_env(subject), **stateful_options(subject), eval_every=640)


def compiled_under_bounds(subject: Subject) -> SharedRun:
    if not subject.has("masks"):
        return stateful(subject)
    env = partial(BoundedDrift, subject.actions_with("continuous"))
    return _shared_run(subject, env, norm_obs=True, **_bounds_options(subject))
