"""From options and an environment to a backend that is ready to run.

Every refusal comes in the constructor, and all compiling after it.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from canter.algos.registry import check_fit
from canter.core.agent import Algorithm
from canter.core.errors import OptionError, suggestion
from canter.core.experience import Obs
from canter.core.options import LARGEST_COUNT
from canter.envs.bounds import BoundsRule, find_rule
from canter.envs.frames import ObservationCheck
from canter.envs.jax_copies import JaxCopies
from canter.envs.source import Source
from canter.run import checkpoint
from canter.run.acting import Actor, Weights, new_weights
from canter.run.backend import Backend
from canter.run.compiled import CompiledBackend, start_playing
from canter.run.config import Settings
from canter.run.host import HostBackend
from canter.run.learner import Learner, LearnerState, planned
from canter.run.policy import Policy
from canter.run.runtime import KeyData, Stream, derived_seed, key_data
from canter.run.storage import named

BACKENDS = ("auto", "host", "compiled")


class Assembly:
    def __init__(
        self,
        algo: Algorithm,
        settings: Settings,
        source: Source,
        bounds: Any,
        backend: str,
        steps_done: int = 0,
    ):
        check_fit(algo, source.spec)
        if algo.horizon * algo.n_envs > LARGEST_COUNT:
            raise OptionError(
                f"A rollout of {algo.horizon:,} steps of n_envs={algo.n_envs:,} copies is too "
                f"large: it holds at most {LARGEST_COUNT:,} steps."
            )
        self._seed = settings.seed
        rule = None if bounds is None else BoundsRule(find_rule(bounds), source.spec)
        self.backend, self.reason = _choose_backend(backend, source, rule, algo, settings)
        spec = replace(source.spec, bounded=rule is not None)
        self._copies: JaxCopies | None = None
        if self.backend == "compiled" and source.jax_env is not None:
            self._copies = JaxCopies(source.jax_env, spec)
            spec = replace(spec, masked=self._copies.masked)
        else:
            self._pool = source.pool(algo.n_envs, settings.workers)
            self._obs = self._pool.reset(derived_seed(self._seed, Stream.ENVIRONMENT, steps_done))
            _check_first(self._obs, source, rule)
            spec = replace(
                spec, masked=self._obs.mask is not None, padded=self._obs.alive is not None
            )
        self.learner = Learner(planned(algo, settings.steps), spec)
        self.actor = Actor(self.learner.algo, spec, rule, self.learner.weights_like)
        self._state_like = jax.eval_shape(
            self.learner.init, self.learner.weights_like, key_data(0, Stream.LOOP)
        )
        _check_memory(self.learner, self._state_like)

    def check_start(self, policy: Policy) -> None:
        """Refuse a policy to start from whose arrays are not those of this algorithm."""
        policy._actor.spec.check_fits(self.learner.spec, "the environment")
        theirs, ours = (
            {name: x.shape for name, x in named(weights).items()}
            for weights in (policy._weights, self.learner.weights_like)
        )
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                raise OptionError(
                    f"init has another architecture: its {name} is {theirs.get(name, 'absent')}, "
                    f"and here it is {ours.get(name, 'absent')}. Use the same algorithm, with the "
                    "same options for networks and normalisation."
                )

    def fresh(self, start: Policy | None) -> Backend:
        learner, like = self.learner, self.learner.weights_like

        def first_state(model_key: KeyData, loop_key: KeyData, given: list | None) -> LearnerState:
            weights: Weights
            if given is None:
                weights = new_weights(learner.algo, learner.spec, model_key)
            else:
                weights = jax.tree.unflatten(jax.tree.structure(like), given)
            return learner.init(weights, loop_key)

        keys = (key_data(self._seed, stream) for stream in (Stream.MODEL, Stream.LOOP))
        given = None if start is None else [np.array(x) for x in jax.tree.leaves(start._weights)]
        return self._backend(jax.jit(first_state)(*keys, given), self._first_playing())

    def restored(self, path: Path) -> Backend:
        state, playing = checkpoint.restore(path, self._state_like, self._first_playing())
        if playing is None:  # the episodes that were in progress are gone
            state = state._replace(episodes=jax.tree.map(np.zeros_like, state.episodes))
            if self.learner.replay is not None:
                cut = jax.jit(self.learner.replay.cut, donate_argnums=0)
                state = state._replace(replay=cut(state.replay))
        return self._backend(state, playing)

    def _first_playing(self) -> Any:
        copies = self._copies
        if copies is None:
            return None
        mind = self.actor.new_mind(self.learner.algo.n_envs)
        key = key_data(self._seed, Stream.ENVIRONMENT)
        return jax.jit(lambda key: start_playing(copies, mind, key))(key)

    def _backend(self, state: LearnerState, playing: Any) -> Backend:
        if self._copies is None:
            return HostBackend(self.learner, state, self._pool, self._obs, self.actor)
        return CompiledBackend(self.learner, state, self._copies, playing, self.actor.rule)


def _choose_backend(
    wanted: str, source: Source, rule: BoundsRule | None, algo: Algorithm, settings: Settings
) -> tuple[str, str | None]:
    """The backend, and why it is not the compiled one although the environment allows it."""
    if wanted not in BACKENDS:
        raise OptionError(f"There is no backend {wanted!r}. {suggestion(str(wanted), BACKENDS)}")
    if wanted == "compiled" and source.jax_env is None:
        raise OptionError(
            'backend="compiled" needs a canter.JaxEnv, or an id that has a compiled twin and no '
            "env_kwargs. `canter list` names the twins."
        )
    if wanted == "host" or source.jax_env is None:
        return "host", None
    obstacle = None
    if settings.workers:
        obstacle = "workers step Python environments"
    elif rule is not None and (why := rule.why_untraceable(algo.n_envs)):
        obstacle = f"JAX cannot trace the bounds rule ({why})"
    if obstacle and wanted == "compiled":
        raise OptionError(f'backend="compiled" is not possible: {obstacle}.')
    return ("host", obstacle) if obstacle else ("compiled", None)


def _check_first(obs: Obs, source: Source, rule: BoundsRule | None) -> None:
    ObservationCheck(source.spec.observation_space)(obs.value)
    if rule is not None:
        rule.on_host(obs)


def _check_memory(learner: Learner, state: LearnerState) -> None:
    available = psutil.virtual_memory().available
    parts = {
        "Replay": (state.replay, "buffer_size"),
        "A rollout": (learner.rollout_like, "n_envs, or the steps in a rollout"),
        "The model": (state.agent, "net_arch"),
    }
    for name, (tree, option) in parts.items():
        needed = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
        if needed > available:
            raise OptionError(
                f"{name} would take {needed / 1e9:,.1f} GB, but {available / 1e9:.1f} GB of memory "
                f"is free. Lower {option}."
            )
