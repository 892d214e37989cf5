"""From format 1 to format 2.

A run or a policy holds all its options, and only needs those that have changed their meaning. A
sweep or a search holds only what its user gave, so format-1.json keeps what it started from.
"""

import inspect
import json
import re
from collections.abc import Container
from importlib import resources
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from canter.algos.registry import REGISTRY
from canter.core.algorithm import Algorithm, Online
from canter.core.units import KEY
from canter.system.files import read_arrays, read_header

OLD_EPSILON = np.float32(1e-8)  # that the normalisers added to a variance, or floored it at

# By algorithm, the options that were then in whichever unit the rewards were learned in.
_AMOUNTS_OF_REWARD = {
    "dqn dqn_stdim dqfd bdq qrdqn iqn fqf discrete_cql sql sqn mdqn": ("huber_delta",),
    "vdn qmix wqmix qtran collaq madqn": ("huber_delta",),
    "sql sqn mdqn sac sac_lag tqc crossq discrete_sac mbsac stevesac cql edac": ("ent_coef",),
    "c51 rainbow d4pg": ("v_min", "v_max"),
    "cql discrete_cql": ("conservative_weight", "target_gap", "gap_temperature"),
    "iql crr": ("advantage_temperature",),
    "mdqn": ("munchausen_clip",),
    "dqfd": ("margin",),
    "ngu": ("novelty_weight",),
}


# The parts of a checkpoint that have other names today. Each entry applies in turn.
_RENAMED_STATE = {
    "tally": "metrics",
    "environments.copies": "environments.envs",
    "environments.mind": "environments.actor",
    "environments.actor.fresh": "environments.actor.is_first",
    "environments.actor.spent": "environments.actor.episode_cost",
    "environments.actor.earned": "environments.actor.episode_return",
}

# By algorithm, the fields of stored arrays that have other names today. The first match counts.
_RENAMED_FIELDS = {
    "dqn_stdim ppo_stdim": {"auxiliary": "contrast"},
    "rainbow": {"auxiliary": "noise_scales"},
    "iqn": {"auxiliary": "embedding"},
    "fqf": {"agent.auxiliary": "agent.proposal_optimizer", r"auxiliary\.(\w+)": r"\1"},
    "sqn": {r"auxiliary\.(\w+)": r"\1"},
    "ngu": {"auxiliary": "novelty", "memory.own": "memory.episodic", "own": "intrinsic"},
    "gail": {"agent.auxiliary": "agent.discriminator_optimizer", "auxiliary": "discriminator"},
    "ppg ppg_offpolicy": {r"auxiliary\.(\w+)": r"\1_optimizer"},
    "acer": {"auxiliary": "average_actor"},
    "happo": {"auxiliary": "actor_optimizers"},
    "coma": {"auxiliary.target": "target_critic", "auxiliary.optimizer": "critic_optimizer"},
    "madqn": {"second": "central_q"},
    "wqmix": {"second": "star_q", "auxiliary": "star_mixer"},
    "collaq": {"second": "collab_q", "auxiliary": "allies"},
}
# The parts of a name before which no key of the user's can stand.
_OWN_FIELDS = (
    r"^((?:agent\.)?(?:(?:model|target|optimizer\.(?:first|second)_moment)\.)?"
    r"|replay\.steps\.extras\.|environments\.actor\.(?:memory\.context\.)?)"
)


def renamed(algo: str, name: str) -> str:
    """Return today's name of an array that format 1 stored for this algorithm."""
    for old, new in _RENAMED_STATE.items():
        name = re.sub(rf"^{re.escape(old)}(?=\.|$)", new, name)
    tables = (table for algos, table in _RENAMED_FIELDS.items() if algo in algos.split())
    for old, new in next(tables, {}).items():
        if found := re.match(rf"{_OWN_FIELDS}{old}(?=\.|$)", name):
            return found[1] + re.sub(old, new, name[found.end(1) :], count=1)
    return name


def upgraded_options(algo: str, options: dict[str, Any], known: Container[str]) -> dict[str, Any]:
    """Upgrade all of an algorithm's options from format 1. `known` are those that it has today."""
    added: dict[str, Any] = {"images": "pixels"}
    added |= {"layer_norm": False, "gap_temperature": 1.0} if algo in REGISTRY else {}
    if algo in ("td3", "d4pg", "td3_lag", "td3_bc", "td3_vae", "dreamer"):
        added["output_penalty"] = 0.0
    options = {name: value for name, value in added.items() if name in known} | options
    if algo in ("c51", "rainbow", "d4pg") and (gamma := options.get("gamma", 0.99)) != 1:
        reach = float(1 / (1 - np.float32(gamma)))
        ends = {"v_min": -reach, "v_max": reach}
        options |= {name: end for name, end in ends.items() if options.get(name) is None}
    if options.get("norm_reward", True):  # left out, its default has not changed
        names = (
            n for algos, own in _AMOUNTS_OF_REWARD.items() if algo in algos.split() for n in own
        )
        options |= {n: {KEY: options[n]} for n in names if isinstance(options.get(n), int | float)}
    return options


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that a run of the same settings has today, so that the two compare equal."""
    if config["format"] != 1 or (algorithm := REGISTRY.get(config["algo"])) is None:
        return config
    upgraded = upgraded_options(config["algo"], config, algorithm.model_fields)
    return algorithm().model_dump(mode="json") | upgraded


def read_upgraded(
    path: Path, kind: str, algo: str, but: Container[str] = ()
) -> dict[str, np.ndarray]:
    """Read the arrays of a policy or a checkpoint, under today's names.

    The normalisers' ε moves into their variances. `but` holds stored names that are not to be read.
    """
    arrays = read_arrays(path, kind, but)
    if read_header(path, kind)["format"] != 1:
        return arrays
    for name in arrays:
        if name.startswith(("normalizer.obs.", "normalizer.world.")) and name.endswith(".variance"):
            arrays[name] = np.asarray(arrays[name] + OLD_EPSILON)
        elif name in ("normalizer.returns.variance", "normalizer.costs.variance"):
            arrays[name] = np.asarray(np.maximum(arrays[name], OLD_EPSILON))
    return {renamed(algo, name): array for name, array in arrays.items()}


def old_defaults(name: str | None, algorithm: type[Algorithm]) -> dict[str, Any]:
    """Return the defaults that have changed.

    A user's own algorithm has no `name`, and only inherits a few.
    """
    changed, fields = _format_1()["defaults"].get(name or "", {}), algorithm.model_fields
    classes = takewhile(lambda parent: parent not in (Online, Algorithm), algorithm.__mro__)
    declared = () if name else {key for own in classes for key in inspect.get_annotations(own)}
    return {key: x for key, x in changed.items() if key in fields and key not in declared}


def old_presets(algo: str) -> dict[str, Any]:
    return _format_1()["presets"].get(algo, {})


def _format_1() -> dict[str, Any]:
    return json.loads(
        (resources.files("canter.runs.migration") / "format-1.json").read_text(encoding="utf-8")
    )
