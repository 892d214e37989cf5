"""Checking, opening and identifying what a run is given besides its options."""

from pathlib import Path
from typing import Any

from canter.algos.registry import REGISTRY
from canter.core.algorithm import Algorithm, Online
from canter.core.errors import OptionError
from canter.core.options import refuse_unknown
from canter.datasets.dataset import Dataset
from canter.datasets.loading import load_dataset
from canter.jaxutil.named_arrays import arrays_by_name
from canter.policy.batched import BatchedPolicy
from canter.system.fingerprints import fingerprint
from canter.system.keywords import refuse_markers
from canter.system.paths import as_path


def check_inputs(algorithm: type[Algorithm], env: Any, data: Any, callback: Any) -> None:
    name = algorithm.about.name
    takes_data = not issubclass(algorithm, Online) or "data" in algorithm.about.needs
    if takes_data and data is None:
        raise OptionError(f"{name} learns from a data set. Give one as data= (or --data).")
    if not takes_data and not algorithm.with_data and data is not None:
        readers = [other for other in REGISTRY if "data" in REGISTRY[other].about.needs]
        online = [other for other in readers if issubclass(REGISTRY[other], Online)]
        online += [other for other in REGISTRY if REGISTRY[other].with_data]
        raise OptionError(
            f"{name} collects its own experience, and takes no data. These do both: "
            f"{', '.join(online)}. These learn from data, and init= carries their policy on: "
            f"{', '.join(other for other in readers if other not in online)}."
        )
    if issubclass(algorithm, Online) and env is None:
        raise OptionError(f"{name} needs an environment to train on.")
    if callback is not None and not callable(callback):
        raise OptionError(f"callback must be a function of (row, run), not {callback!r}.")


def open_data(data: Any, data_kwargs: Any) -> Dataset | None:
    if not isinstance(data_kwargs, dict | None):
        raise OptionError(f"data_kwargs must be a dict, not {data_kwargs!r}.")
    if isinstance(data, Dataset | None):
        if data_kwargs:
            raise OptionError("data_kwargs go with the path or id of a data set, given as data.")
        return data
    refuse_markers("data_kwargs", data_kwargs)
    refuse_unknown(data_kwargs or {}, load_dataset.__kwdefaults__ or {}, "load_dataset")
    return load_dataset(data, **data_kwargs or {})


def name_of_data(data: Any) -> str | None:
    """A path is made absolute, so that the run resumes from any folder."""
    if isinstance(data, Dataset | None):
        return None if data is None else "<a Dataset>"
    return str(Path.resolve(as_path(data))) if as_path(data).exists() else str(data)


def digests_of(
    code: dict[str, Any], dataset: Dataset | None, start: BatchedPolicy | None
) -> dict[str, str]:
    """Return what tells these inputs from others of the same names, by `train`'s keyword."""
    nameless = {k: x for k, x in code.items() if not isinstance(x, str | type | None)}
    found = {keyword: fingerprint(x) for keyword, x in nameless.items()}
    found |= {} if dataset is None else {"data": fingerprint(dataset.digest())}
    return found | ({} if start is None else {"init": fingerprint(arrays_by_name(start.weights))})
