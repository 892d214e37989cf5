"""`init`: carrying a saved policy's arrays into a new run, of the same or another algorithm."""

import os
import warnings
from typing import Any

import numpy as np

from canter.algos.registry import REGISTRY
from canter.core.algorithm import Algorithm, Online, bounds_map_of
from canter.core.errors import CanterError, OptionError
from canter.core.spec import Spec
from canter.engine.parts import Engine
from canter.envs.actions import ActionMap
from canter.jaxutil.named_arrays import arrays_by_name
from canter.policy.batched import KIND, BatchedPolicy
from canter.policy.function import Weights, weights_like
from canter.policy.policy import Policy
from canter.runs.loading import load, policy_file
from canter.system.files import read_header
from canter.system.paths import as_path

# A model has one part that chooses the actions. Between algorithms, it goes by these names.
_CHOOSERS = "model.actor", "model.q"
_LAST_LAYER = "model.actor.output."
LARGEST_STRETCH = 0.01  # of an action's range


def open_start(
    init: Policy | str | os.PathLike, algorithm: type[Algorithm], bounds: Any, encoder: Any
) -> BatchedPolicy:
    if not isinstance(init, Policy):
        built_in = read_header(policy_file(as_path(init), "latest"), KIND).get("algo") in REGISTRY
        init = load(init, bounds=bounds, algo=None if built_in else algorithm, encoder=encoder)
    if init.batched.metadata.bounds is not None and bounds is None:
        raise OptionError(
            f"init was trained under the bounds {init.batched.metadata.bounds}. Pass bounds."
        )
    return init.batched


def inherited(algorithm: type[Algorithm], start: BatchedPolicy) -> dict[str, Any]:
    """Return the defaults that come from `start`, of the options that this algorithm has."""
    offered = algorithm.started_from(start.algo)
    return {name: value for name, value in offered.items() if name in algorithm.model_fields}


def carried_over(start: BatchedPolicy, engine: Engine) -> dict[str, Any]:
    """Return the arrays that the new weights take, by name.

    The actor's last layer may be narrower.
    """
    algo, spec = engine.algo, engine.spec
    start.spec.check_fits(spec, "this run")
    _refuse_if_stretched(start.spec, spec)
    before, now = bounds_map_of(start.algo), bounds_map_of(algo)
    if start.metadata.bounds is not None and before != now:
        warnings.warn(
            f'init acted through bounds_map="{before}", and this run has "{now}", so within the '
            "bounds it starts with other actions.",
            stacklevel=3,
        )
    orders = start.spec.bounds_order, spec.bounds_order
    if start.metadata.bounds is not None and not np.array_equal(*orders):  # type: ignore[arg-type]
        warnings.warn(
            f"init took bounds in the order of {start.spec.action_space}, and this run "
            f"takes them in that of {spec.action_space}. Give them as dicts by name.",
            stacklevel=3,
        )
    if _has_other_horizon(start.algo, algo) and _acts_by_values(start):
        raise OptionError(
            f"init acts by values that it learned with gamma={start.algo.gamma:g}, and they "
            f"are wrong for gamma={algo.gamma:g}. Leave gamma out, or train without init."
        )
    try:
        return _matching_arrays(start, algo, engine.learner.weights_like)
    except _Misfit as misfit:
        raise OptionError(
            f"init, a {start.metadata.algo} policy, has another architecture than this "
            f"{algo.about.name}: {misfit} {_advice(start, algo, spec)}"
        ) from None


def _has_other_horizon(earlier: Algorithm, algo: Algorithm) -> bool:
    return earlier.has_critic and earlier.gamma != algo.gamma


def _acts_by_values(start: BatchedPolicy) -> bool:
    """Tell whether its critics cannot be left behind."""
    by_critics = start.algo.chooses_by == "critics" and bool(start.spec.branches)
    return by_critics or "model.actor" not in parts_of(arrays_by_name(start.weights))


def parts_of(names: Any) -> list[str]:
    return list(dict.fromkeys(".".join(name.split(".")[:2]) for name in names if "." in name))


def _refuse_if_stretched(theirs: Spec, ours: Spec) -> None:
    """An actor works in the unit box, so in a wider action space it takes other actions."""
    if not ours.action_size or ours.agent_axis:
        return
    before, (lower, upper) = (ActionMap(spec.action_space).limits for spec in (theirs, ours))
    if (np.abs(np.subtract(before, (lower, upper))) > LARGEST_STRETCH * (upper - lower)).any():
        raise OptionError(
            f"init learned on the action space of its data, {theirs.action_space}, so its actions "
            f"would be stretched to {ours.action_space}. Train it again with the environment, or "
            "with that action_space (or --action-space) for its data."
        )


class _Misfit(Exception):
    pass


def _matching_arrays(start: BatchedPolicy, algo: Algorithm, like: Weights) -> dict[str, Any]:
    earlier = start.algo
    theirs, ours = (
        {n: np.array(x) for n, x in arrays_by_name(start.weights).items()},
        arrays_by_name(like),
    )
    size = start.spec.action_size
    for name in ours:  # the means come first, and any further outputs are spreads
        if size and name.startswith(_LAST_LAYER) and name in theirs:
            theirs[name] = theirs[name][..., : ours[name].shape[-1]]

    def fits(name: str) -> bool:
        if name not in ours or name not in theirs:
            return False
        axes = slice(-1) if size and name.startswith(_LAST_LAYER) else slice(None)
        return theirs[name].shape[axes] == ours[name].shape[axes]

    def of(part: str, names: Any) -> list[str]:
        return [name for name in names if f"{name}.".startswith(f"{part}.")]

    choosers = [part for part in _CHOOSERS if of(part, theirs)]
    if branches := start.spec.branches:
        forms = {earlier.chooses_by, algo.chooses_by}
        if len(forms) > 1 and (len(branches) > 1 or "critics" in forms):
            raise _Misfit("its outputs for the discrete choices mean something else.")
        choosers += ["model.critics"] if "critics" in forms else []
    essential = [*choosers, "normalizer.obs"] if choosers else ["model", "normalizer.obs"]
    for name in (name for part in essential for name in of(part, theirs | ours)):
        if not fits(name) and (choosers or name in theirs or name.startswith("normalizer")):
            shapes = [side[name].shape if name in side else "absent" for side in (theirs, ours)]
            raise _Misfit(f"its {name} is {shapes[0]}, and here it is {shapes[1]}.")
    # A critic is of no use in other units of reward, or under another discount.
    same_units = bool(of("normalizer.returns", theirs)) == bool(of("normalizer.returns", ours))
    same_units &= earlier.learns_reward == algo.learns_reward
    same_units &= not _has_other_horizon(earlier, algo)
    kept = *essential, "model.log_std"
    parts = [part for part in parts_of(ours) if same_units or not choosers or part in kept]
    whole = [of(part, ours) for part in parts if all(map(fits, of(part, ours)))]
    return {name: theirs[name] for names in whole for name in names}


def _advice(start: BatchedPolicy, algo: Algorithm, spec: Spec) -> str:
    def takes(other: type[Algorithm]) -> bool:
        try:
            candidate = other(**inherited(other, start))
            candidate.check(spec)
            _matching_arrays(start, candidate, weights_like(candidate, spec))
        except (_Misfit, CanterError):
            return False
        return True

    suited = (other for other in REGISTRY.values() if spec.action_kind in other.about.actions)
    suited = (other for other in suited if ("agents" in other.about.needs) == bool(spec.agent_axis))
    alike = (other for other in suited if issubclass(other, Online) == isinstance(algo, Online))
    names = [other.about.name for other in alike if takes(other)]
    if type(algo) is type(start.algo) or algo.about.name in names:
        return "Leave out the options for networks and normalisation, which init supplies."
    if names:
        return f"These can go on from it: {', '.join(names)}."
    if spec.agent_axis:
        return "To go on from it, record it, and give the recording to mappo as data."
    return "To go on from it, record it, clone the recording with bc, and start from the clone."
