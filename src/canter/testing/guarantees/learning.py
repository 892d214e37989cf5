"""It learns the right values at each kind of ending, and its defaults learn a small task."""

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
from canter.testing.tasks import ENDING_VALUES, LOOP, START, Follow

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
