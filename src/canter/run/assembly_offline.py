"""Assembling a run that learns from a data set."""

from pathlib import Path
from typing import Any

import numpy as np

from canter.algos.registry import check_fit
from canter.core.agent import Algorithm
from canter.core.arrays import map_arrays
from canter.core.errors import DataError
from canter.core.experience import Obs
from canter.core.origins import origins_of
from canter.core.spec import Spec
from canter.data.alignment import ALIGNED
from canter.data.dataset import Dataset, about
from canter.data.statistics import held_out
from canter.envs.bounds import BoundsRule, find_rule
from canter.envs.source import Source
from canter.run import checkpoint
from canter.run.assembly import Assembly, check_backend_name
from canter.run.backend import Backend
from canter.run.config import Settings
from canter.run.devices import Devices
from canter.run.held_data import HeldData, store_of
from canter.run.learner import LearnerState
from canter.run.offline import OfflineBackend
from canter.run.runtime import Stream, derived_seed


class OfflineAssembly(Assembly):
    backend = "compiled"

    def __init__(
        self,
        algo: Algorithm,
        settings: Settings,
        devices: Devices,
        dataset: Dataset,
        source: Source | None,
        bounds: Any,
        backend: str,
        earlier: Spec | None,
    ):
        check_backend_name(backend)
        digest, origins = dataset._digest(), None if earlier is None else earlier.origins
        with about("The data set does not fit the earlier policy"):
            dataset = dataset._aligned({} if earlier is None else earlier.columns)
        if source is not None:
            check_fit(algo, source.spec)
            dataset = dataset._fitted(source.spec.observation_space, source.spec.action_space)
        data = dataset._steps
        if origins is None:
            first = Obs(map_arrays(lambda x: x[:1], data.observations))
            is_standardized = algo.box_reading.is_standardized
            origins = origins_of(first, dataset.observation_space, None, is_standardized)
        spec = Spec(
            dataset.observation_space,
            dataset.action_space,
            masked=data.masks is not None,
            bounded=bounds is not None,
            actions_inferred=dataset._spaces.actions_inferred,
            origins=origins,
            columns={role: dataset.columns[role] for role in ALIGNED if role in dataset.columns},
            order_known=source is None or source.spec.order_known,
        )
        check_fit(algo, spec)
        if (
            data.costs is None
            and algo.cost_limit is not None
            and (source is None or "cost" in algo.about.needs)
        ):
            raise DataError(
                "cost_limit is given, but the data set has no costs. If they are there under an "
                'unusual name, load it with columns={"costs": NAME}.'
            )
        rule = None if bounds is None else BoundsRule(find_rule(bounds), spec)
        seed = derived_seed(settings.seed, Stream.VALIDATION)
        aside = held_out(data, settings.validation or 0.0, seed)
        self._held_out = np.random.default_rng(seed).permutation(np.flatnonzero(aside))
        held = HeldData(dataset, digest, store_of(data, algo, spec, ~aside))
        self.notes = [held.summary]
        if len(self._held_out):
            self.notes.append(f"Holding out {len(self._held_out):,} transitions for validation.")
        if (within := held.store.within_limit) is not None:
            count = f"{len(within):,} transitions"
            self.notes.append(f"Learning from the {count} of episodes within the limit.")
        if rule is not None:
            self.notes += held.check_bounds(rule, spec)
        super().__init__(algo, settings, devices, spec, rule, held)

    def _restored(self, path: Path) -> Backend:
        return self._started(
            checkpoint.restore(path, self.learner.algo.about.name, self.state_like, None)[0]
        )

    def _started(self, state: LearnerState) -> Backend:
        assert self.store is not None
        return OfflineBackend(self.learner, self.devices, state, self.store, self._held_out)
