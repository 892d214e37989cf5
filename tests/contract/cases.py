"""Which algorithms the contract applies to: all that are registered, bar the table below."""

import pytest

from canter.algos.registry import REGISTRY

ACTION_KINDS = "discrete", "multi_discrete", "multi_binary", "continuous", "hybrid"

_NO_ARGMAX = "it takes a maximum over all actions"
_NO_GRADIENT = "its actor follows the critic's gradient in the action"
_SINGLE_STEPS = "it replays single steps, not sequences"
_ONE_HEAD = "its policy is either categorical or Gaussian"

# Every feature that an algorithm lacks, and why. test_refusals.py holds each to a clear refusal.
REFUSED = {
    "dqn": {
        "continuous": _NO_ARGMAX,
        "hybrid": _NO_ARGMAX,
        "bounds": _NO_ARGMAX,
        "memory": _SINGLE_STEPS,
    },
    "ppo": {"hybrid": _ONE_HEAD},
    "sac": {
        "discrete": _NO_GRADIENT,
        "multi_discrete": _NO_GRADIENT,
        "multi_binary": _NO_GRADIENT,
        "hybrid": _NO_GRADIENT,
        "masks": _NO_GRADIENT,
        "memory": _SINGLE_STEPS,
    },
}


def _case(name, *more):
    """`make test` takes the first algorithm of each family."""
    family = REGISTRY[name].about.family
    first = next(key for key, other in REGISTRY.items() if other.about.family == family)
    return pytest.param(name, *more, marks=() if name == first else pytest.mark.slow)


def every_algorithm(*features):
    names = [name for name in REGISTRY if REFUSED.get(name, {}).keys().isdisjoint(features)]
    return pytest.mark.parametrize("algo", [_case(name) for name in names])


def every_algorithm_and_action_kind(kinds=ACTION_KINDS):
    pairs = [(n, kind) for n in REGISTRY for kind in kinds if kind not in REFUSED.get(n, {})]
    return pytest.mark.parametrize(("algo", "kind"), [_case(*pair) for pair in pairs])


def usual_actions(algo):
    return REGISTRY[algo].about.actions[0]
