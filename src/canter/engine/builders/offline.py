"""Building a run that learns from a data set."""

from typing import Any

import numpy as np

from canter.algos.registry import check_fit
from canter.core.algorithm import Algorithm
from canter.core.arrays import map_arrays
from canter.core.errors import DataError
from canter.core.experience import Obs
from canter.core.origins import origins_of
from canter.core.spec import Spec
from canter.datasets.alignment import ALIGNED
from canter.datasets.dataset import Dataset, about
from canter.datasets.statistics import held_out
from canter.engine.backends.base import Backend
from canter.engine.backends.offline import OfflineBackend
from canter.engine.builders.base import Builder, check_backend_name
from canter.engine.learner import LearnerState
from canter.engine.parts import Engine
from canter.engine.training_data import TrainingData, store_of
from canter.envs.bounds.rule import BoundsRule, find_rule
from canter.envs.factory import EnvFactory
from canter.jaxutil.devices import Devices
from canter.jaxutil.keys import Stream, derived_seed
from canter.runs.config import Settings


class OfflineBuilder(Builder):
    backend_name = "compiled"

    def __init__(
        self,
        algo: Algorithm,
        settings: Settings,
        devices: Devices,
        dataset: Dataset,
        factory: EnvFactory | None,
        bounds: Any,
        backend: str,
        earlier: Spec | None,
    ):
        check_backend_name(backend)
        digest, origins = dataset.digest(), None if earlier is None else earlier.origins
        with about("The data set does not fit the earlier policy"):
            dataset = dataset.aligned_with({} if earlier is None else earlier.columns)
        if factory is not None:
            check_fit(algo, factory.spec)
            dataset = dataset.fitted_to(factory.spec.observation_space, factory.spec.action_space)
        data = dataset.transitions
        if origins is None:
            first = Obs(map_arrays(lambda x: x[:1], data.observations))
            is_standardized = algo.box_reading.is_standardized
            origins = origins_of(first, dataset.observation_space, None, is_standardized)
        spec = Spec(
            dataset.observation_space,
            dataset.action_space,
            masked=data.masks is not None,
            bounded=bounds is not None,
            actions_inferred=dataset.spaces.actions_inferred,
            origins=origins,
            columns={role: dataset.columns[role] for role in ALIGNED if role in dataset.columns},
            order_known=factory is None or factory.spec.order_known,
        )
        check_fit(algo, spec)
        if (
            data.costs is None
            and algo.cost_limit is not None
            and (factory is None or "cost" in algo.about.needs)
        ):
            raise DataError(
                "cost_limit is given, but the data set has no costs. If they are there under an "
                'unusual name, load it with columns={"costs": NAME}.'
            )
        rule = None if bounds is None else BoundsRule(find_rule(bounds), spec)
        seed = derived_seed(settings.seed, Stream.VALIDATION)
        is_held_out = held_out(data, settings.validation or 0.0, seed)
        self._validation_rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_held_out))
        training_data = TrainingData(dataset, digest, store_of(data, algo, spec, ~is_held_out))
        self.notes = [training_data.summary]
        if len(self._validation_rows):
            self.notes.append(
                f"Holding out {len(self._validation_rows):,} transitions for validation."
            )
        if (within := training_data.store.within_limit) is not None:
            count = f"{len(within):,} transitions"
            self.notes.append(f"Learning from the {count} of episodes within the limit.")
        if rule is not None:
            self.notes += training_data.check_bounds(rule, spec)
        self.engine = Engine(algo, settings.steps, spec, rule, training_data, devices)

    def build(self, state: LearnerState, rollout_state: None, *, is_resumed: bool) -> Backend:
        return OfflineBackend(self.engine, state, self._validation_rows)
