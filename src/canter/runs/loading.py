"""Opening a saved policy. No code from the file runs, and none is imported unless trusted."""

import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from canter.core.errors import OptionError, StorageError
from canter.core.names import name_of
from canter.core.options import refuse_unknown
from canter.core.team import spec_from_json
from canter.envs.team_actions import bounds_rule
from canter.jaxutil.named_arrays import tree_from_arrays
from canter.jaxutil.setup import entry_point
from canter.policy.actor import Actor
from canter.policy.batched import KIND, BatchedPolicy
from canter.policy.function import weights_like
from canter.policy.metadata import Metadata, encoder_again
from canter.policy.policy import Policy
from canter.policy.team_policy import wrap_policy
from canter.runs.folder import BEST, CONFIG, LATEST, read_config
from canter.runs.migration import format_1
from canter.system.files import bears_mark, read_header, reading
from canter.system.imports import take_again
from canter.system.paths import as_path


@entry_point
def load(
    path: str | os.PathLike[str],
    *,
    which: Literal["latest", "best"] = "latest",
    bounds: Any = None,
    algo: Any = None,
    encoder: Any = None,
    trust: bool = False,
    **acting_options: Any,
) -> Policy:
    """Open a run folder's latest or best policy, or a file written by `Policy.save`.

    A bounds rule, algorithm or encoder from your own code is stored by name only. Pass it again
    by its keyword, or let Canter import the stored name with `trust=True`.
    `acting_options` change how it acts, such as `epsilon=0.1` for `dqn`.
    """
    file = policy_file(as_path(path), which)
    header = read_header(file, KIND)
    with reading(file, KIND):
        metadata, spec = Metadata.from_json(header), spec_from_json(header["spec"])
        options = dict(header["options"])
    if header["format"] == 1 and as_path(path).is_dir() and (file.parent / CONFIG).exists():
        metadata = metadata._replace(
            max_episode_steps=read_config(file.parent).get("max_episode_steps")
        )
    algorithm = metadata.algorithm(algo, trust)
    if encoder := encoder_again(options, encoder, algo, trust):
        options["encoder"] = encoder
    bounds = take_again("bounds", metadata.bounds, bounds, trust)
    rule = bounds_rule(bounds, spec)
    if bounds is not None:
        metadata, spec = metadata._replace(bounds=name_of(bounds)), replace(spec, bounded=True)
    if acting_options and not algorithm.acting_options:
        raise OptionError(
            f"A loaded {metadata.algo} policy takes no {next(iter(acting_options))!r}."
        )
    refuse_unknown(acting_options, algorithm.acting_options, f"A loaded {metadata.algo} policy")
    if header["format"] == 1:
        with reading(file, KIND):
            options = format_1.upgraded_options(metadata.algo, options, algorithm.model_fields)
    configured = algorithm(**options | acting_options)
    for name in acting_options:
        schedule = getattr(configured, name)
        if getattr(schedule, "kind", "constant") != "constant" and schedule.decay is None:
            raise OptionError(f"The schedule for {name} needs a decay, as no run is planned.")
    like = weights_like(configured, spec)
    weights = tree_from_arrays(like, format_1.read_upgraded(file, KIND, metadata.algo), file)
    return wrap_policy(BatchedPolicy(Actor(configured, spec, rule, like), weights, metadata))


def policy_file(path: Path, which: str) -> Path:
    if which not in ("latest", "best"):
        raise OptionError(f'which must be "latest" or "best", not {which!r}.')
    file = path / (LATEST if which == "latest" else BEST)
    with reading(path, KIND):
        if not path.is_dir():
            _refuse_stable_baselines(path)
            return path
        if file.exists():
            return file
    if not (path / CONFIG).exists():
        raise StorageError(f"{path} is not a run folder: it has no {CONFIG}.")
    if which == "best":
        limit = read_config(path).get("cost_limit")
        within = "" if limit is None else f" at a cost within its limit of {limit}"
        raise StorageError(
            f"{path} has no best policy, as it was never evaluated{within}. It has the latest."
        )
    raise StorageError(f"{path} has no {LATEST}.")


def _refuse_stable_baselines(path: Path) -> None:
    if zipfile.is_zipfile(path) and bears_mark(path, b"_stable_baselines3_version"):
        raise StorageError(
            f"{path} is a Stable-Baselines3 model, whose weights Canter cannot open. Log its play, "
            "and clone that with bc, or take its settings over with `canter import-config zoo`."
        )
