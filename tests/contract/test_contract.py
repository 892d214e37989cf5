"""`canter.testing.contract`, on every built-in algorithm."""

from functools import partial

import gymnasium as gym
import pytest
from contract.cases import QUICK
from helpers import close_arrays

from canter.algos.registry import REGISTRY
from canter.reports import one_run
from canter.runs.folder import REPORT_MARK
from canter.testing import contract
from canter.testing.guarantees import Guarantee
from canter.testing.guarantees.learning import QUICK_VALUES, check_values
from canter.testing.subject import Subject, weights
from canter.testing.suite import ContractCheck
from canter.testing.tasks import Endings, Measured

WHOLE = "ppo", "dqn"  # in `make test`; `make test-slow` has the others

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


# These use the next observation even at a termination: to model it, or to draw actions there.
READ_EVERY_SUCCESSOR = (
    "dqn_stdim",
    "ppo_stdim",
    "mbsac",
    "stevesac",
    "dreamer",
    "ngu",
    "td3_vae",
    "crossq",
    "cql",
    "pd",
)


class Ending(Measured):
    """Its episodes end one way at their third step, where it shows `last`."""

    def __init__(self, actions, how, last):
        super().__init__(actions)
        self.how, self.last = how, last

    def move(self, action):
        ends = self.t == 3
        return super().move(action)[0], ends and self.how == "terminated", ends

    def show(self):
        return super().show() + self.last * (self.t == 3)


def the_last_observation_counts_only_at_a_time_limit(subject, kind, folder):
    def learned(how, last):
        return weights(subject.train(partial(Ending, kind, how, last)).policy)

    assert not close_arrays(learned("truncated", 0), learned("truncated", 1))
    if subject.algorithm.about.name not in READ_EVERY_SUCCESSOR:
        assert close_arrays(learned("terminated", 0), learned("terminated", 1))


def marks(name, check):
    subject, title = check.subject, str(check)
    is_usual = check.kind == subject.usual_actions
    many_updates = not (subject.has("n_steps") or subject.algorithm.about.family == "value")
    long_values = subject.has("burn_in") or subject.algorithm.about.family == "model"
    is_long = title.startswith("the_defaults_learn") and many_updates
    is_long |= title.startswith("values_across") and long_values
    found = [pytest.mark.optimised] * is_long
    return found + [pytest.mark.slow] * (not (name in WHOLE and is_usual))


def cases():
    for name in REGISTRY:
        checks = contract(name, precise=PRECISE.get(name))
        if (subject := checks[0].subject).has("value"):
            exact = Guarantee(the_last_observation_counts_only_at_a_time_limit, (), ())
            checks.append(ContractCheck(exact, subject, subject.usual_actions))
        for check in checks:
            if check.kind == "multi_binary" and name not in QUICK:
                continue  # an algorithm is shown MultiDiscrete, of twos
            yield pytest.param(check, id=f"{name}-{check}", marks=marks(name, check))


@pytest.mark.parametrize("check", list(cases()))
def test_the_contract(check, monkeypatch):
    if (
        not str(check).startswith("any_ordinary_spaces")
        or check.kind != check.subject.usual_actions
    ):
        monkeypatch.setattr(one_run, "render", lambda *_: REPORT_MARK)  # one report is enough
    check()


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac"])  # collecting is the same for all
@pytest.mark.parametrize("in_a_vector", [False, True])
def test_values_at_endings_from_python_environments(algo, in_a_vector):
    subject = Subject(REGISTRY[algo])
    make = partial(Endings, subject.usual_actions)
    check_values(subject, (lambda: gym.vector.SyncVectorEnv([make] * 4)) if in_a_vector else make)
