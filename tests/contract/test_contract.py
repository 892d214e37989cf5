"""`canter.testing.contract`, on every built-in algorithm."""

from functools import partial

import gymnasium as gym
import pytest
from contract.cases import QUICK

from canter.algos.registry import REGISTRY
from canter.testing import contract
from canter.testing.guarantees.learning import QUICK_VALUES, check_values
from canter.testing.subject import Subject
from canter.testing.tasks import Endings

# These try little but the loop, which all algorithms share.
OF_THE_LOOP = (
    "a_full_disk",
    "a_host_run_resumes",
    "a_nan_from_the_environment",
    "a_seed_settles_a_host_run",
    "counters_pass_32_bits",
)
WHOLE = "ppo", "dqn"  # `make test` gives them every check, and every kind of action

PRECISE = {
    "coma": {"tau": 0.5},  # its target moves only once for each rollout
    "crossq": {  # it has no targets, and a small batch's own statistics blur its values
        "learning_rate": QUICK_VALUES["learning_rate"] | {"start": 0.005},
        "batch_size": 256,
        "renorm_warm_up": 200,
    },
    "dreamer": {"n_codes": 8},  # with few, a code drawn amiss is often taken for an ending
    "mat": {  # a transformer, which small batches unsettle
        "learning_rate": QUICK_VALUES["learning_rate"] | {"start": 0.005},
        "batch_size": 64,
    },
}


def tier(name, check):
    title, subject = str(check), check.subject
    if name == "dreamer" and title.startswith("the_defaults_learn"):
        return pytest.mark.exhaustive, pytest.mark.optimised
    if name not in QUICK:  # CI has time only for where algorithms differ most
        legal = "masks_when_compiled" if subject.has("masks") else "bounds_when_compiled"
        in_ci = title in ("values_across_each_kind_of_ending", "units_change_nothing", legal)
        return pytest.mark.slow if in_ci else pytest.mark.exhaustive
    if title.startswith("the_defaults_learn"):
        return pytest.mark.slow
    repeats = title.startswith(OF_THE_LOOP) or check.kind not in (
        subject.usual_actions,
        "continuous",
    )
    return pytest.mark.exhaustive if repeats and name not in WHOLE else ()


def cases():
    for name in REGISTRY:
        for check in contract(name, precise=PRECISE.get(name)):
            yield pytest.param(check, id=f"{name}-{check}", marks=tier(name, check))


@pytest.mark.parametrize("check", list(cases()))
def test_the_contract(check):
    check()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])  # collecting is the same for all
@pytest.mark.parametrize("in_a_vector", [False, True])
def test_values_at_endings_from_python_environments(algo, in_a_vector):
    subject = Subject(REGISTRY[algo])
    make = partial(Endings, subject.usual_actions)
    check_values(subject, (lambda: gym.vector.SyncVectorEnv([make] * 4)) if in_a_vector else make)
