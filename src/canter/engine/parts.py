"""The parts of one run that every backend works with."""

from collections.abc import Hashable
from typing import Any

import jax

from canter.core.algorithm import Algorithm
from canter.core.errors import OptionError
from canter.core.spec import Spec
from canter.engine.learner import LearnerState, learner_for
from canter.engine.phases import with_planned_schedules
from canter.engine.training_data import TrainingData
from canter.envs.team_actions import AnyRule
from canter.jaxutil.devices import Devices
from canter.jaxutil.hyperparameters import pack_hyperparameters
from canter.jaxutil.keys import KeyData, Stream, key_data
from canter.jaxutil.named_arrays import arrays_by_name
from canter.jaxutil.program_cache import cached, joined
from canter.jaxutil.tracing import jit, shapes_of
from canter.policy.actor import Actor
from canter.policy.function import exact_key, new_weights


class Engine:
    """It joins a run's options, spaces, data and devices to a learner and an actor."""

    def __init__(
        self,
        algo: Algorithm,
        steps: int,
        spec: Spec,
        rule: AnyRule | None,
        data: TrainingData | None,
        devices: Devices,
    ):
        if (getattr(algo, "batch_size", None) or 0) % devices.count:
            raise OptionError(
                f"The {devices.count} devices cannot share a batch equally. Make batch_size a "
                "multiple of world_size."
            )
        algo = with_planned_schedules(algo, steps)
        self.algo, self.spec, self.data = algo, spec, data
        self.store = None if data is None else data.store
        self.data_digest = None if data is None else data.digest
        self.learner = learner = learner_for(algo, spec, self.store)
        self.devices = devices.suited_to(learner.typical_product)
        self.actor = Actor(algo, spec, rule, learner.weights_like)

        def new_state(model_key: KeyData, loop_key: KeyData, given: dict) -> LearnerState:
            weights = new_weights(algo, learner.spec, model_key)
            arrays = [
                x.at[tuple(map(slice, given[name].shape))].set(given[name]) if name in given else x
                for name, x in arrays_by_name(weights).items()
            ]
            weights = jax.tree.unflatten(jax.tree.structure(weights), arrays)
            return learner.init(algo, weights, loop_key)

        def trace() -> tuple[Any, LearnerState]:
            compiled, key = jit(new_state), key_data(0, Stream.LOOP)
            return compiled, shapes_of(compiled, key, key, {})

        key = joined("initial state", learner.key, exact_key(algo, spec))
        self._new_state, self.state_like = cached(key, trace)
        self._check_memory(devices.free_bytes())

    def program_key(self, name: str, *more: Hashable | None) -> Hashable | None:
        """Identify a program in which this run's floats and data are arguments."""
        return joined(name, self.learner.key, *more)

    def initial_state(self, seed: int, given: dict[str, Any]) -> LearnerState:
        """Start a run. `given` holds arrays by name, which replace those of the new weights."""
        keys = (key_data(seed, stream) for stream in (Stream.MODEL, Stream.LOOP))
        like = self.learner.weights_like.normalizer
        measured = {} if self.data is None else self.data.statistics(self.algo, self.spec, like)
        state = self._new_state(*keys, measured | given)
        return self.learner.pretrain(pack_hyperparameters(self.algo), state, self.store)

    def _check_memory(self, available: int) -> None:
        parts = {
            "The replay buffer": (self.state_like.replay, "buffer_size"),
            "A rollout": (self.learner.rollout_like, "n_envs, or the steps in a rollout"),
            "The model": (self.state_like.agent, "net_arch"),
            "A batch": (self.learner.batches_like, "batch_size"),
        }
        for name, (tree, option) in parts.items():
            needed = bytes_in(tree)
            if needed > available:
                raise OptionError(
                    f"{name} would take {needed / 1e9:,.1f} GB, but {available / 1e9:.1f} GB of "
                    f"memory is free. Lower {option}."
                )


def bytes_in(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
