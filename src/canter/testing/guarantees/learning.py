"""It learns the right values at each kind of ending, in any units, and at its defaults."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import canter
from canter.testing import jax_tasks
from canter.testing.guarantees import guarantee
from canter.testing.logs import play
from canter.testing.subject import Subject, solo
from canter.testing.tasks import ENDING_VALUES, LOOP, START, Follow, Measured

QUICK_VALUES = {
    "gamma": 0.9,
    "learning_rate": {"kind": "linear", "start": 0.02, "end": 0},
    "ent_coef": 0,
    "epsilon": 1,
    "tau": 0.2,
    "target_update_interval": 4,
    "n_epochs": 8,
    "conservative_weight": 1e-3,  # caution lowers values on purpose
    "margin_weight": 0,  # and imitation raises them
    "v_min": -2,
    "v_max": 12,
    "n_envs": 4,
    "train_freq": 1,
    "return_steps": 2,
    "norm_reward": True,  # values are in the environment's units all the same
}
# Of two features, the reward and the cost. Powers of two change no digit of a float.
OTHER_UNITS = 2.0**-20, 2.0**14, 2.0**-17, 2.0**11
TEACHERS = {
    "discrete": lambda obs: np.where(obs[:, :1] > 0, 3, 0),
    "continuous": lambda obs: np.where(obs[:, :1] > 0, [0.7, 0], [-0.7, 0]),
    "hybrid": lambda obs: np.where(obs[:, :1] > 0, [3, 0.7, 0], [0, -0.7, 0]),
}


def _value_on_arrival(policy: Any, place: int) -> float:
    """A policy with memory has only ever come to the loop from the start."""
    policy.reset()
    if place == LOOP:
        policy.act(START)
    return policy.value(place)


def check_values(subject: Subject, env: Any) -> None:
    """A time limit bootstraps from the true last observation, and a termination does not."""
    options = subject.those_of(QUICK_VALUES) | subject.precise | {"steps": 6000}
    if subject.has("burn_in"):  # a memory counts steps, and must extrapolate past the limit
        options["steps"] = 20_000
    if not subject.has("collecting"):
        options |= {"data": play(env, 3000), "steps": 1500}
    policy = solo(subject.train(subject.as_needed(env, late=False), **options).policy)
    values = {place: _value_on_arrival(policy, place) for place in ENDING_VALUES}
    assert values == pytest.approx(ENDING_VALUES, abs=0.35)
    if subject.needs("cost"):  # a step costs twice what it pays
        halves = {place: policy.cost_value(place) / 2 for place in ENDING_VALUES}
        assert halves == pytest.approx(ENDING_VALUES, abs=0.35)


@guarantee("value")
def values_across_each_kind_of_ending(subject: Subject, kind: str, folder: Path) -> None:
    check_values(subject, partial(jax_tasks.Endings, kind))


def learned_in(subject: Subject, kind: str, units: tuple[float, ...], **options: Any) -> Any:
    """Return the losses of a short run, then its policy's actions, and its values in units of
    one.
    """
    make = partial(Measured, kind, units)
    if subject.needs("cost") or options.get("saute"):
        options["cost_limit"] = 3 * units[3]
    run = subject.train(make, log_every=32, **options)
    losses = [{name: x for name, x in row.items() if "loss/" in name} for row in run.metrics]
    assert losses[-1]
    policy, env, actions, values = solo(run.policy), make(), [], []
    for seed in range(8):
        obs, _ = env.reset(seed=seed)
        policy.reset(seed)
        values += [policy.value(obs) / units[2]] if subject.has("value") else []
        values += [policy.cost_value(obs) / units[3]] if subject.has("cost_value") else []
        actions.append(policy.act(obs, explore=seed % 2 == 1))
    return losses, actions, values


@guarantee()
def units_change_nothing(subject: Subject, kind: str, folder: Path) -> None:
    ones, other = (learned_in(subject, kind, units) for units in ((1, 1, 1, 1), OTHER_UNITS))
    np.testing.assert_equal(other, ones)


@guarantee(kinds=("discrete", "continuous", "hybrid", "picks"))
def the_defaults_learn(subject: Subject, kind: str, folder: Path) -> None:
    def not_yet(row: dict[str, float], run: canter.Run) -> bool:
        return row.get("eval/return", 0) < 9.5

    env = subject.as_needed(partial(Follow, kind))
    options: dict[str, Any] = {"steps": 20_000, "eval_every": 500, "eval_episodes": 30}
    if subject.needs("data"):
        options["data"] = play(env, 2000, teacher=TEACHERS[kind])
    if not subject.has("collecting"):
        options["eval_every"] = 50
    if subject.needs("cost"):
        options["cost_limit"] = 100
    run = canter.train(subject.algorithm, env, progress=False, callback=not_yet, **options)
    assert run.config["preset"] == "none"
    assert canter.evaluate(run.policy, env, episodes=30).returns.mean() > 9  # chance is 5
