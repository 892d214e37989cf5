"""What a run says when it goes wrong, and what it logs to be able to."""

import re
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from helpers import train_small
from tasks import Counter

import canter
from canter.runs.diagnosis import TrainingWarning, diagnose
from canter.testing.tasks import Bounded, Follow, Masked, Task, numpy_rule

CONFIG = dict.fromkeys(["cost_limit", "data", "init", "bounds", "preprocess", "target_kl"]) | {
    "algo": "ppo",
    "eval_episodes": 4,
    "gamma": 0.99,
    "learning_rate": {"kind": "linear", "start": 0.002, "end": 0},
    "norm_obs": True,
    "norm_reward": True,
    "noise_correlation": None,
}
RANDOM = {"random/return": 10, "random/standard_error": 2, "random/discounted_return": 5}


def evaluated(*returns, **last):
    rows = [
        {"step": step, "eval/return": x, "eval/return_std": 4, "eval/discounted_return": x / 2}
        for step, x in enumerate(returns, 1)
    ]
    return [*rows[:-1], rows[-1] | RANDOM | {k.replace("_", "/"): x for k, x in last.items()}]


def trained(*returns):
    return [{"step": step, "train/return": x} for step, x in enumerate(returns, 1)]


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        (evaluated(11, 13), {}, "earns 13: no better than random play, which earns 10"),
        (evaluated(5, 2), {"norm_obs": False}, "worse than random play.* Try norm_obs=True, or"),
        (evaluated(5, 2), {"algo": "prompt_pg", "norm_obs": False}, "Try learning_rate"),
        (
            evaluated(5, 2),
            {"algo": "prompt_pg", "norm_obs": False, "norm_reward": False},
            "Try norm_reward=True, or",
        ),
        (evaluated(20, 100, 60), {}, "fell to 60, from 100 at step 2.*learning_rate=0.0005.*kl"),
        (evaluated(20, 100, eval_saturation=0.97), {}, "97% of them lie at one limit"),
        (evaluated(20, 100, eval_value=900), {}, "expects .* 900, .* policy's is 50.*gamma=0.98"),
        (trained(5, *[90] * 9) + evaluated(13), {}, "earns 13: no better than random"),
        (trained(0, 0, 0), {}, "No reward was ever seen.*noise_correlation=0.95"),
        (trained(-200, -200), {}, "Every episode earned -200"),
        (trained(*[10, 12, 9] * 4), {}, "no better than the random play that it began with"),
        (trained(0, *[100] * 6, *[40] * 6), {}, "fell to 40, from 100"),
    ],
)
def test_each_sign_is_named_with_an_option_to_try(rows, options, said):
    (text,) = diagnose(CONFIG | options, rows)
    assert re.search(said, text), text


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([], {}),
        (evaluated(12, 100, 95, eval_value=60, eval_saturation=0.7), {}),
        (evaluated(20, 100, eval_saturation=1), {"bounds": "a rule"}),
        (evaluated(5, 8, random_cost=90, eval_cost=20), {"cost_limit": 25}),
        (
            [{"step": 0, "eval/return": 300, "eval/cost": 90}, *evaluated(50, eval_cost=20)],
            {"cost_limit": 25},
        ),
        (trained(0, 0, 0), {"data": "demonstrations"}),
        (trained(*range(20)), {}),
        (trained(10, *[15] * 9) + evaluated(13), {}),  # too few episodes to show that lead
    ],
)
def test_a_healthy_run_says_nothing(rows, options):
    assert diagnose(CONFIG | options, rows) == []


def test_an_evaluation_logs_the_critics_estimate_beside_the_real_return():
    run = train_small("dqn", Counter, gamma=0.5, eval_every=96)
    first, last = (row for row in run.metrics if "eval/return" in row)
    assert (last["eval/discounted_return"], last["random/return"]) == (1.75, 3)
    assert last["eval/value"] == pytest.approx(run.policy.value(Counter().reset()[0]), abs=1e-5)
    assert "random/return" not in first


def test_a_time_limit_does_not_end_the_real_discounted_return():
    class Salary(Task):
        def move(self, action):
            return 3.0, False, self.t == 2

    row = train_small("ppo", Salary, gamma=0.9, eval_every=999).metrics[-1]
    assert (row["eval/return"], row["eval/discounted_return"]) == (6, pytest.approx(30))


@pytest.mark.slow
@pytest.mark.parametrize(("env", "bounds"), [(Masked, None), (Bounded, numpy_rule)])
def test_random_play_is_legal_and_follows_only_a_run_from_scratch(env, bounds):
    run = train_small("ppo", env, bounds=bounds, eval_every=999)
    assert np.isfinite(run.metrics[-1]["random/return"])
    again = train_small("ppo", env, bounds=bounds, eval_every=999, init=run.policy)
    assert "random/return" not in again.metrics[-1]


def test_a_run_that_goes_wrong_warns_and_says_so_in_its_report(tmp_path):
    class Thrifty(Task):
        def move(self, action):
            return -float(action[0] ** 2), False, self.t == 5

    options = {"learning_rate": 3.0, "output_penalty": 0, "eval_every": 999, "out": tmp_path}
    with pytest.warns(TrainingWarning):
        run = train_small("td3", partial(Thrifty, spaces.Box(-1, 1, (1,))), **options)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    for said in ("worse than random play", "100% of them lie at one limit"):
        assert said in " ".join(run.warnings)
        assert said in report


@pytest.mark.slow
def test_a_run_that_learns_has_no_warning():
    run = canter.train("ppo", Follow, steps=6000, n_steps=32, progress=False)
    assert run.warnings == []
    assert {"critic/explained_variance", "policy/entropy"} <= run.metrics[-1].keys()
