"""The defaults learn a small task that has no preset."""

from functools import partial

import pytest
from contract.cases import every_algorithm_and_action_kind
from tasks import Follow

import canter


@pytest.mark.slow
@every_algorithm_and_action_kind(["discrete", "continuous"])
def test_the_defaults_learn(algo, kind):
    env = partial(Follow, kind)
    enough = lambda row, run: row.get("eval/return", 0) < 9.5  # noqa: E731
    run = canter.train(algo, env, steps=20_000, eval_every=500, progress=False, callback=enough)
    assert run.config["preset"] == "none"
    assert canter.evaluate(run.policy, env, episodes=30).returns.mean() > 9  # chance is 5
