import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import train_small
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax_tasks import Clockwork

import canter
from canter.envs.bounds.built_in import RULES
from canter.runs.presets import choose
from canter.testing.tasks import Everything, Task


def pendulum(cos_sign, sin, speed):
    return [cos_sign * np.sqrt(1 - sin**2), sin, speed]


def lander(climb, tilt, spin):
    return [0, 0, 0, climb, tilt, spin, 0, 0]


@pytest.mark.parametrize(
    ("name", "obs", "lower", "upper"),
    [
        ("pendulum-stabilize", pendulum(-1, 0.1, 5), [-2], [2]),
        ("pendulum-stabilize", pendulum(1, 0.3, 5), [-2], [2]),
        ("pendulum-stabilize", pendulum(1, 0.29, -0.31), [1.9], [2]),
        ("pendulum-stabilize", pendulum(1, -0.1, 0.31), [-2], [-1.9]),
        ("pendulum-stabilize", pendulum(1, -0.15, 0.3), [0.95], [2]),
        ("pendulum-stabilize", pendulum(1, 0.15, -0.3), [-2], [-0.95]),
        ("pendulum-stabilize", pendulum(1, 0, 0), [0], [0]),
        ("pendulum-avoid", pendulum(1, 0.3, -8), [-2], [2]),
        ("pendulum-avoid", pendulum(1, 0, 0), [0], [2]),
        ("pendulum-avoid", pendulum(1, -0.9, 0), [1.9], [2]),
        ("pendulum-avoid", pendulum(-1, -0.9, 0), [-2], [-1.9]),
        ("pendulum-avoid", pendulum(1, 0.15, -4.5), [0.95], [2]),
        ("pendulum-avoid", pendulum(-1, 0.15, 4.5), [-2], [-0.95]),
        ("pendulum-avoid", pendulum(-1, 0.15, 0), [-2], [0.95]),
        ("lander-stabilize", lander(-0.2, 0.2, 0), [-1, -1], [1, 1]),
        ("lander-stabilize", lander(-0.21, 0.21, -0.12), [0.01, 0.51], [1, 1]),
        ("lander-stabilize", lander(0, 0.21, -0.13), [-1, -1], [1, 1]),
        ("lander-stabilize", lander(0, -0.21, 0.12), [-1, -1], [1, -0.51]),
        ("lander-stabilize", lander(0, -0.21, 0.13), [-1, -1], [1, 1]),
    ],
)
def test_the_built_in_rules(name, obs, lower, upper):
    assert np.array(RULES[name](np.array([obs]))) == pytest.approx(np.array([[lower], [upper]]))


@pytest.mark.parametrize("name", RULES)
@given(
    obs=arrays("f4", st.tuples(st.integers(0, 6), st.just(8)), elements=st.floats(-1, 1, width=32))
)
def test_a_batch_of_any_size_is_bounded_row_by_row(name, obs):
    obs = obs if "lander" in name else obs[:, :3] * np.float32([1, 1, 8])
    lower, upper = RULES[name](obs)
    assert lower.shape == upper.shape == (len(obs), 2 if "lander" in name else 1)
    assert (lower <= upper).all()
    for row, single in enumerate(obs):
        assert np.array_equal(np.array(RULES[name](single[None]))[:, 0], [lower[row], upper[row]])


@pytest.mark.parametrize("name", RULES)
def test_a_built_in_rule_is_the_same_when_compiled(name):
    obs = np.random.default_rng(0).uniform(-1, 1, (500, 8 if "lander" in name else 3)).astype("f4")
    np.testing.assert_allclose(jax.jit(RULES[name])(obs), RULES[name](obs), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["compiled", "host"])
@pytest.mark.parametrize(("bad", "fault"), [(2.5, "crossed bounds"), (np.nan, "a NaN")])
def test_bad_bounds_stop_the_run_and_show_the_observation(backend, bad, fault):
    def rule(obs):
        lower = jnp.where(obs > 0.0195, bad, 0.0) * jnp.ones(2)
        return lower, jnp.ones_like(lower) * jnp.array([2, 11])

    cause = rf"step 21 of each env.*gave {fault} in action dimension 0.*observation \[0.02\]"
    with pytest.raises(canter.CanterError, match=cause):
        train_small("ppo", Clockwork("continuous"), bounds=rule, backend=backend)


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        (lambda obs: (obs[:, 0], obs[:, 0]), r"\(2, 1\), but it returned the shapes \(2,\).*\["),
        (lambda obs: (obs[:1, :1], obs[:1, :1]), r"returned the shapes \(1, 1\)"),
        (lambda obs: None, "a NoneType that is not a pair"),
        (lambda obs: obs[:, 9], "raised IndexError.*starting with the observation"),
        ("lander-stabilize", "is for LunarLanderContinuous-v3"),
        ("pendulum-stabilise", "Did you mean 'pendulum-stabilize'"),
        ((-1, 1), "or a function"),
    ],
)
def test_rules_that_cannot_work(bounds, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small("sac", "Pendulum-v1", bounds=bounds)


def test_bounds_need_continuous_actions():
    with pytest.raises(canter.CanterError, match="Restrict discrete actions with an action mask"):
        train_small("ppo", Task, bounds="pendulum-avoid")


@pytest.mark.slow
def test_a_rule_sees_raw_batches_in_the_observations_structure():
    seen = []

    def rule(obs):
        seen.append(obs)
        return np.zeros((len(obs["image"]), 2)), np.full((len(obs["image"]), 2), 11)

    train_small("ppo", lambda: Everything("continuous"), bounds=rule, steps=64)
    assert (seen[-1]["image"].shape, seen[-1]["image"].dtype) == ((2, 3, 10, 12), np.uint8)
    assert set(seen[-1]["pair"][0]) <= {5, 6, 7}


def stabilize_in_numpy(obs):
    """pendulum-stabilize as a user would write it, with assignments that JAX cannot trace."""
    cos, sin, speed = np.asarray(obs, float).T
    lower, upper = np.full((len(obs), 1), -2.0), np.full((len(obs), 1), 2.0)
    top = (cos > 0) & (abs(sin) < 0.3)
    lower[top & (speed < -0.3)], upper[top & (speed > 0.3)] = 1.9, -1.9
    right, left = (top & (abs(speed) <= 0.3) & side for side in (sin <= 0, sin >= 0))
    lower[right, 0], upper[left, 0] = -1.9 * sin[right] / 0.3, -1.9 * sin[left] / 0.3
    return lower, upper


class Recorder(gym.Wrapper):
    """Notes each action with the bounds that held when it was sent."""

    def __init__(self, notes):
        super().__init__(gym.make("Pendulum-v1"))
        self.notes = notes

    def step(self, action):
        lower, upper = stabilize_in_numpy(self.unwrapped._get_obs()[None])
        self.notes.append((lower.item(), action.item(), upper.item()))
        return super().step(action)


def test_an_untraceable_rule_moves_the_run_to_the_host(capsys):
    run = train_small("ppo", "Pendulum-v1", bounds=stabilize_in_numpy, progress=True)
    assert run.backend == "host"
    assert "JAX cannot trace the bounds rule" in capsys.readouterr().err
    with pytest.raises(canter.CanterError, match="cannot trace the bounds rule"):
        train_small("ppo", "Pendulum-v1", bounds=stabilize_in_numpy, backend="compiled")


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["compiled", "host"])
@pytest.mark.optimised
def test_the_demo_scores_and_never_breaks_its_bounds(backend, tmp_path):
    notes = []
    recorded = lambda: Recorder(notes)  # noqa: E731
    if backend == "compiled":
        bounds = "pendulum-stabilize"
        run = canter.train("sac", "Pendulum-v1", eval_env=recorded, bounds=bounds, out=tmp_path)
    else:
        bounds, (_, tuned) = stabilize_in_numpy, choose("tuned", "sac", "Pendulum-v1", bounded=True)
        run = canter.train("sac", recorded, bounds=bounds, out=tmp_path, **tuned)
    assert run.backend == backend
    policy = canter.load(tmp_path, bounds=bounds if backend == "host" else None)
    assert canter.evaluate(policy, recorded, episodes=100).returns.mean() >= -175
    lower, action, upper = np.array(notes).T
    assert ((lower <= action) & (action <= upper)).all()
    assert (upper - lower < 4).mean() > 0.3
