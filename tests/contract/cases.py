"""What each built-in algorithm lacks, and so which parts of the contract it is spared."""

import pytest

from canter.algos.registry import REGISTRY
from canter.testing.subject import Subject

ACTION_KINDS = "discrete", "multi_discrete", "multi_binary", "continuous", "hybrid"

# Where a test is run on every algorithm, `make test` takes one of each family.
QUICK = "dqn", "r2d2", "ppo", "impala", "sac", "mbsac", "td3_bc", "td3_lag", "mappo"


def _lacks(reason, *features):
    return dict.fromkeys(features, reason)


_CHOICES_ALONE = "discrete", "multi_discrete", "multi_binary"
_NOT_CONTINUOUS = *_CHOICES_ALONE, "hybrid", "masks"
_NO_ARGMAX = _lacks("it takes a maximum over all actions", "continuous", "hybrid", "bounds")
_NO_GRADIENT = _lacks("its actor follows the critic's gradient in the action", *_NOT_CONTINUOUS)
_DENSITY = _lacks("its policy is a density over a box", *_NOT_CONTINUOUS)
_ONE_HEAD = _lacks("its policy is either categorical or continuous", "hybrid")
_SINGLE_STEPS = _lacks("it learns from single steps, not sequences", "memory")
_NO_CRITIC = _lacks("it learns no value", "value")
_NO_PLAY = _lacks("it learns from a data set alone", "collecting")
_LOGGED = _NO_PLAY | _SINGLE_STEPS
_IMITATES = _lacks("its critic values imitation, not the task's reward", "value")
_VECTORS = _lacks("it generates observations as flat vectors", "images")
_TEXTS = _lacks("it picks among encoded texts", "spaces", "multi_binary", "continuous", "bounds")

# Every feature that an algorithm lacks, and why. test_refusals.py holds each to a clear refusal.
REFUSED = {
    name: gaps
    for names, gaps in {
        "dqn qrdqn c51 iqn fqf rainbow mdqn sql sqn dqn_stdim dqfd pqn": _NO_ARGMAX | _SINGLE_STEPS,
        "bdq": _ONE_HEAD | _SINGLE_STEPS,
        "r2d2 r2d2_gtrxl r2d3 ngu": _NO_ARGMAX,
        "trpo a2c ppo_stdim ppg ppo_offpolicy ppg_offpolicy impala": _ONE_HEAD,
        "pg ppo_pg": _ONE_HEAD | _NO_CRITIC,
        "acer": _NO_ARGMAX,
        "prompt_pg": _TEXTS | _ONE_HEAD | _SINGLE_STEPS | _NO_CRITIC,
        "trpo_lag trpo_pid cpo focops": _ONE_HEAD,
        "td3 sac d4pg tqc ddpg_lag td3_lag td3_pid sac_lag sac_pid": _NO_GRADIENT,
        "crossq td3_vae": _NO_GRADIENT | _SINGLE_STEPS,
        "ddpg": _lacks("its actor needs a point to move", *_CHOICES_ALONE),
        "pdqn": _lacks("it needs both parts", *_CHOICES_ALONE, "continuous"),
        "discrete_sac": _lacks("it sums over all actions", *_NO_ARGMAX),
        "sqil_sac": _NO_GRADIENT | _SINGLE_STEPS | _IMITATES,
        "gail": _IMITATES,
        "mbsac stevesac": _NO_GRADIENT | _SINGLE_STEPS | _VECTORS,
        "dt": _NO_PLAY | _ONE_HEAD | _NO_CRITIC,
        "pd": _NO_PLAY | _DENSITY | _VECTORS | _lacks("it plans from one observation", "memory"),
        "bc bc_safe": _LOGGED | _ONE_HEAD | _NO_CRITIC,
        "discrete_cql": _LOGGED | _NO_ARGMAX,
        "td3_bc cql edac bcq bcq_lag": _LOGGED | _NO_GRADIENT,
        "iql crr c_crr": _LOGGED | _DENSITY,
        "vae_bc ibc coptidice": _LOGGED | _DENSITY | _NO_CRITIC,
        "maddpg atoc": _ONE_HEAD,
        "masac": _ONE_HEAD | _SINGLE_STEPS,
        "vdn qmix wqmix qtran collaq madqn": _NO_ARGMAX,
        "coma": _lacks("its baseline is a sum over all actions", *_NO_ARGMAX),
    }.items()
    for name in names.split()
}


def has(algo, feature):
    return feature not in REFUSED.get(algo, {})


def every_algorithm(*features):
    names = [name for name in REGISTRY if all(has(name, feature) for feature in features)]
    cases = [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in names]
    return pytest.mark.parametrize("algo", cases)


def usual_actions(algo):
    return Subject(REGISTRY[algo]).usual_actions
