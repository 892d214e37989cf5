"""Each twin against Gymnasium's own environment."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.vector.utils import create_empty_array
from scipy import stats

from canter.envs.factory import EnvFactory
from canter.envs.jax.ports import PORTS

every_twin = pytest.mark.parametrize("env_id", [name for name in PORTS if "/" not in name])

# Wide enough to meet every wall, speed limit and ending.
STATE_RANGES = {
    "Acrobot-v1": ([-3.1, -3.1, -12.5, -28], [3.1, 3.1, 12.5, 28]),
    "CartPole-v1": ([-2.45, -3, -0.22, -3], [2.45, 3, 0.22, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Parking-v0": ([-2.5, -0.3, 0], [0.3, 0.3, 0.2]),
    "Pendulum-v1": ([-10, -8], [10, 8]),
    "PointCircle-v0": ([-2, -2, -1.5, -1.5], [2, 2, 1.5, 1.5]),
}


def stepper(twin):
    def step(state, action):
        result = twin.step(state, action, jax.random.key(0))
        return result, twin.observe(result.state)

    return jax.jit(step)


@every_twin
def test_the_spaces(env_id):
    twin, real = PORTS[env_id](), gym.make(env_id)
    assert (twin.observation_space, twin.action_space) == (
        real.observation_space,
        real.action_space,
    )


@pytest.mark.slow
@every_twin
def test_one_step_from_anywhere(env_id):
    step, real = stepper(PORTS[env_id]()), gym.make(env_id).unwrapped
    real.action_space.seed(0)
    endings = set()
    for state in np.random.default_rng(0).uniform(
        *STATE_RANGES[env_id], (3000, len(STATE_RANGES[env_id][0]))
    ):
        real.reset(seed=0)
        real.state, action = state.astype(np.float32).astype(float), real.action_space.sample()
        result, obs = step(real.state, action)
        expected, reward, terminated, _, info = real.step(action)
        # At top speed, Acrobot's one step of Runge-Kutta magnifies float32's rounding.
        np.testing.assert_allclose(obs, expected, atol=2e-2 if "Acrobot" in env_id else 1e-5)
        assert result.reward == pytest.approx(reward, abs=1e-4)
        assert result.cost == pytest.approx(info.get("cost"), abs=1e-5)
        assert result.terminated == terminated
        endings.add(bool(terminated))
    assert endings == ({False} if env_id in ("Pendulum-v1", "PointCircle-v0") else {False, True})


@every_twin
def test_a_trajectory_from_the_start(env_id):
    step, real = stepper(PORTS[env_id]()), gym.make(env_id)
    real.reset(seed=1)
    real.action_space.seed(1)
    state, terminated = np.array(real.unwrapped.state), False
    for _ in range(min(60, real.spec.max_episode_steps)):
        action = real.action_space.sample()
        (state, reward, terminated, *_), obs = step(state, action)
        expected, *outcome, _, _ = real.step(action)
        np.testing.assert_allclose(obs, expected, atol=2e-4)
        assert [float(reward), bool(terminated)] == pytest.approx(outcome, abs=1e-3)
        if terminated:
            break


@every_twin
def test_the_start_distribution(env_id):
    twin, real = PORTS[env_id](), gym.make(env_id)
    keys = jax.random.split(jax.random.key(0), 3000)
    ours = jax.vmap(lambda key: twin.observe(twin.reset(key)))(keys)
    theirs = np.array([real.reset(seed=seed)[0] for seed in range(3000)])
    assert (stats.ks_2samp(np.asarray(ours), theirs).statistic < 0.05).all()


@every_twin
def test_the_time_limit(env_id):
    twin = PORTS[env_id]()
    vec_env = EnvFactory(twin).vec_env(1)
    obs, idle = vec_env.reset(0).value, create_empty_array(twin.action_space, 1)
    truncations = []
    for step in range(1, 1001):
        balancing = (obs @ [0.1, 0.5, 10, 2] > 0).astype(int) if env_id == "CartPole-v1" else idle
        outcome = vec_env.step(balancing)
        obs = outcome.obs.value
        truncations += [step] if outcome.truncated else []
    limit = gym.spec(env_id).max_episode_steps
    assert truncations == list(range(limit, 1001, limit))


def test_a_changed_environment_has_no_twin(monkeypatch):
    assert EnvFactory("Pendulum-v1").jax_env is not None
    assert EnvFactory("Pendulum-v1", {"g": 3.0}).jax_env is None
    monkeypatch.setattr(gym.registry["Pendulum-v1"], "max_episode_steps", 50)
    assert EnvFactory("Pendulum-v1").jax_env is None
