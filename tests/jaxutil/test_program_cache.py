"""A second run of the same shape traces nothing, and a changed one never gets a stale program."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import canter
from canter.algos import DQN, PPO
from canter.algos.registry import REGISTRY
from canter.core.schedule import Schedule
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.jaxutil import program_cache
from canter.maths import returns
from canter.policy.function import new_weights
from canter.testing.jax_tasks import Drift
from canter.testing.logs import play
from canter.testing.subject import Subject, same_arrays, weights
from canter.testing.tasks import Measured


@contextmanager
def counting_traces():
    traced = []

    def listen(event, seconds, **about):
        if event.endswith("/jaxpr_trace_duration"):
            traced.append(about["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield traced
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def train(algo, env, **options):
    return Subject(REGISTRY[algo] if isinstance(algo, str) else algo).train(env, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "options"),
    [
        ("ppo", "CartPole-v1", {}),
        ("sac", "Pendulum-v1", {"bounds": "pendulum-stabilize"}),
        ("dqn", Measured, {}),  # in float64, where each seed has its own origin
        ("bc", Measured, {"data": play(Measured)}),
    ],
)
def test_a_second_run_traces_nothing_and_learns_as_a_first_would(algo, env, options, tmp_path):
    options = options | {"eval_every": 100, "eval_episodes": 1, "learning_rate": 0.001}
    options |= {"out": tmp_path, "overwrite": True}
    other = options | {"seed": 1, "learning_rate": 0.01, "steps": 256}
    program_cache._programs.clear()
    with counting_traces() as first:
        train(algo, env, **options)
    with counting_traces() as second:
        reused = train(algo, env, **other)
        canter.load(tmp_path)
    assert first
    assert not second

    program_cache._programs.clear()
    assert same_arrays(weights(reused.policy), weights(train(algo, env, **other).policy))


@pytest.mark.slow
def test_floats_that_the_first_state_or_the_replay_buffer_read_are_the_new_runs():
    def after_one_rollout(**options):
        return train("ppo", "Pendulum-v1", learning_rate=0, **options).policy

    for start in (0.0, -1.0):
        assert weights(after_one_rollout(log_std_init=start))["model.log_std"] == [start]

    options = {"prioritized_replay": True, "priority_alpha": 0.9}
    train("dqn", "CartPole-v1", **options | {"priority_alpha": 0.1})
    reused = train("dqn", "CartPole-v1", **options)
    program_cache._programs.clear()
    assert same_arrays(
        weights(reused.policy), weights(train("dqn", "CartPole-v1", **options).policy)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", REGISTRY)
def test_no_first_state_depends_on_what_its_key_leaves_out(name):
    subject = Subject(REGISTRY[name])
    env = Drift(subject.usual_actions)
    own = env.observation_space, env.action_space
    spec = TeamSpec.of({0: own, 1: own}) if subject.needs("agents") else Spec(*own)
    algo, unknown = subject.algorithm(**subject.small_options), object()
    unread = {
        n: x.model_copy(update={"decay": unknown}) for n, x in algo if isinstance(x, Schedule)
    }
    algo = algo.model_copy(
        update=unread | {n: unknown for n, x in algo if "learning_rate" in n and x}
    )
    state = jax.eval_shape(lambda: algo.init(new_weights(algo, spec, np.zeros(2, "u4")).model))
    assert jax.tree.leaves(state.model)


class Paying(canter.JaxEnv):
    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))
    table = np.zeros(5000, np.float32)

    def reset(self, key):
        return jax.random.randint(key, (), 0, 5000)

    def step(self, state, action, key):
        return canter.JaxStep(
            state, jnp.asarray(self.table)[state] + BONUS["now"] * action[0], True
        )

    def observe(self, state):
        return jnp.zeros(1)


BONUS = {"now": 0.0}


def returns_of(env, **options):
    row = train("ppo", env, eval_every=1000, eval_episodes=1, log_every=1000, **options).metrics[-1]
    return row["train/return"], row["eval/return"]


@pytest.mark.slow
def test_a_users_environment_that_has_changed_is_compiled_again(monkeypatch):
    assert returns_of(Paying) == (0, 0)
    with counting_traces() as traced:
        assert returns_of(Paying) == (0, 0)
    assert not {"_traced_run", "_update", "_decide"} & set(traced)
    monkeypatch.setattr(Paying, "table", Paying.table + 3)
    assert returns_of(Paying) == (3, 3)


@pytest.mark.slow
def test_a_bounds_rule_that_has_changed_is_compiled_again(monkeypatch):
    def pinned(obs):
        return 0 * obs + limit, 0 * obs + limit

    monkeypatch.setitem(BONUS, "now", 1.0)
    for limit in (0.25, 0.5):
        assert returns_of(Paying, bounds=pinned) == (limit, limit)


def test_a_users_algorithm_is_never_taken_from_the_cache():
    class Noting(DQN):
        def update(self, *arguments):
            update = super().update(*arguments)
            return update._replace(metrics=update.metrics | {"noted": jnp.float32(noted)})

    for noted in (1, 2):
        assert train(Noting, "CartPole-v1").metrics[-1]["noted"] == noted


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["a method", "the code of a function"])
def test_an_edit_of_canter_itself_drops_the_cache(edit, monkeypatch):
    before = weights(train("ppo", "CartPole-v1").policy)
    if edit == "a method":
        phases = PPO.phases
        monkeypatch.setattr(
            PPO, "phases", lambda self: phases(self.model_copy(update={"gamma": 0}))
        )
    else:  # as %autoreload does it
        monkeypatch.setattr(
            returns.gae, "__code__", (lambda _, value, *__, **___: (value, value)).__code__
        )
    assert not same_arrays(before, weights(train("ppo", "CartPole-v1").policy))
