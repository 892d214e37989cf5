"""A user's encoder, keys for the critics alone, and debugging."""

from functools import partial
from pathlib import Path
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import close_arrays, train_small

import canter
from canter.algos import DQN
from canter.testing.jax_tasks import Drift
from canter.testing.subject import same_arrays, stop_at, weights
from canter.testing.tasks import Secret, Task


class Small(eqx.Module):
    layers: eqx.nn.MLP

    def __init__(self, space, key):
        self.layers = eqx.nn.MLP(
            2, 3, 4, 1, lambda x: jnp.sin(x), key=key
        )  # a new lambda each time

    def __call__(self, obs):
        return self.layers(obs)


@pytest.mark.slow
def test_an_encoder_is_stored_by_name_and_taken_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_encoder.py").write_text(Path(__file__).read_text())
    out, train = tmp_path / "run", partial(train_small, "dqn", Drift, log_every=32)
    whole = train(encoder="own_encoder:Small")
    train(encoder="own_encoder:Small", out=out, callback=stop_at(96))
    for call in (canter.load, partial(canter.resume, env=Drift), lambda path: train(init=path)):
        with pytest.raises(
            canter.CanterError, match="encoder from your own code, 'own_encoder:Small'"
        ):
            call(out)
    resumed = canter.resume(out, trust=True, progress=False)
    assert same_arrays(weights(resumed.policy), weights(whole.policy))
    assert "model.q.encoder.parts.0.weights.layers/layers/0/weight" in weights(whole.policy)
    assert canter.load(out, encoder=Small).value([1, 0]) == whole.policy.value([1, 0])
    assert train(init=whole.policy).config["encoder"] == "own_encoder:Small"


def faulty(make=lambda: jnp.ones(2), call=lambda weight, obs: weight * obs):
    class Faulty(eqx.Module):
        weight: jax.Array

        def __init__(self, space, key):
            self.weight = make()

        def __call__(self, obs):
            return call(self.weight, obs)

    return Faulty


@pytest.mark.parametrize(
    ("algo", "options", "cause"),
    [
        ("dqn", {"encoder": "Small"}, "a class or module:Class"),
        ("dqn", {"encoder": lambda space, key: abs}, "must be an equinox.Module"),
        ("dqn", {"encoder": faulty(lambda: 1 / 0)}, "raised ZeroDivisionError"),
        ("dqn", {"encoder": faulty(lambda: jnp.arange(2))}, "holds int32 values in .weight"),
        ("dqn", {"encoder": faulty(call=jnp.outer)}, r"one vector, not the shape \(2, 2\)"),
        ("dreamer", {"encoder": Small}, "no option 'encoder'"),
        ("ppo", {"critic_only": ["secret"]}, "keys of a Dict observation"),
        ("ppo", {"env": Secret, "critic_only": "secrets"}, "Did you mean 'secret'"),
        ("ppo", {"env": Secret, "critic_only": ["secret", "seen"]}, "nothing to see"),
        ("ppo", {"debug": True, "workers": 2}, "debug runs all in this process"),
    ],
)
def test_refusals(algo, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small(algo, **{"env": Task} | options)


def test_the_actor_and_the_critic_each_get_an_encoder_for_what_they_see():
    class Joined(eqx.Module):
        def __init__(self, space, key):
            pass

        def __call__(self, obs):
            return jnp.concatenate(list(obs.values()))

    options = {"encoder": Joined, "critic_only": "secret", "saute": True, "cost_limit": 5}
    policy = train_small("ppo", Secret, **options).policy
    inputs = (weights(policy)[f"model.{part}.hidden.0.weight"] for part in ("actor", "critic"))
    assert [len(weight) for weight in inputs] == [2 + 1, 3 + 1]  # Saute adds the budget
    assert policy.act({"seen": [0, 0]}) in policy.action_space
    with pytest.raises(canter.CanterError, match=r"observation\['secret'\] is missing"):
        policy.value({"seen": [0, 0]}, cost=0)


def test_a_bounds_rule_is_never_shown_a_made_up_key():
    def rule(obs):
        return np.tile([0, 10], (len(obs["seen"]), 1)), obs["secret"] + [2, 12]

    policy = train_small(
        "sac", partial(Secret, "continuous"), critic_only="secret", bounds=rule
    ).policy
    with pytest.raises(canter.CanterError, match=r"observation\['secret'\] is missing"):
        policy.act({"seen": [0, 0]})


@pytest.mark.slow
def test_debugging_shows_real_values_and_learns_the_same():
    seen = []

    class Watched(Drift):
        def step(self, state, action, key):
            seen.append(("step", int(action)))
            return super().step(state, action, key)

    class Nosy(DQN):
        about: ClassVar = canter.agent.About("nosy", "value", "", ("discrete",))

        def act(self, model, memory, obs, key, clock, *, explore):
            seen.append(("act", float(obs.value.sum())))
            return super().act(model, memory, obs, key, clock, explore=explore)

        def update(self, state, window, key, clock):
            seen.append(("learn", float(window.steps.reward.sum())))
            return super().update(state, window, key, clock)

    options = {
        "steps": 16,
        "learning_starts": 4,
        "net_arch": [4],
        "batch_size": 4,
        "buffer_size": 16,
    }
    options |= {"progress": False, "eval_every": 0}
    for backend in ("compiled", "host"):
        seen.clear()
        debugged = canter.train(Nosy, Watched, debug=True, backend=backend, **options)
        assert {place for place, value in seen if value} == {"step", "act", "learn"}
        usual = canter.train("dqn", Drift, backend=backend, **options)
        assert close_arrays(weights(debugged.policy), weights(usual.policy))
    with pytest.raises(canter.CanterError, match="cannot trace"):
        canter.train("dqn", Watched, **options)
