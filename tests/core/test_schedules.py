import jax.numpy as jnp
import pytest

import canter
from canter.algos import DQN
from canter.core.schedule import Clock
from canter.engine.phases import with_planned_schedules


def epsilon(**schedule):
    return DQN(epsilon=schedule).epsilon


@pytest.mark.parametrize("number", [float, jnp.float32])
@pytest.mark.parametrize(
    ("kind", "expected"), [("exp", [0.95, 0.41270, 0.10573]), ("linear", [0.95, 0.1, 0.1])]
)
def test_exact_values(number, kind, expected):
    schedule = epsilon(kind=kind, start=0.95, end=0.1, decay=10_000)
    found = [float(schedule(Clock(number(steps), 7))) for steps in (0, 10_000, 50_000)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_number_is_constant():
    assert DQN(epsilon=0.3).epsilon(Clock(10**9, 0)) == 0.3


def test_without_a_decay_it_follows_the_planned_run():
    line = {"kind": "linear", "start": 1, "end": 0.1}
    assert with_planned_schedules(DQN(epsilon=line), 2000).epsilon(Clock(1000, 0)) == pytest.approx(
        0.55
    )
    by_updates = with_planned_schedules(
        DQN(epsilon=line | {"clock": "updates"}, learning_starts=400), 2000
    )
    assert by_updates.epsilon(Clock(0, 200)) == pytest.approx(0.55)
    curve = with_planned_schedules(DQN(epsilon=line | {"kind": "exp"}), 2000)
    assert curve.epsilon(Clock(2000, 0)) == pytest.approx(0.1, abs=0.009)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"start": 2}, "at most 1"),
        ({"end": -0.1}, "not be negative"),
        ({"decay": 0}, "decay=0"),
        ({"kind": "cosine"}, "'linear' or 'exp'"),
        ({"decy": 5}, "Did you mean 'decay'"),
    ],
)
def test_bad_schedules(change, cause):
    with pytest.raises(canter.CanterError, match=cause):
        epsilon(**{"kind": "linear", "start": 1, "end": 0} | change)
