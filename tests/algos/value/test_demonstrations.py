"""dqfd and r2d3."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, sequence, tabular, window
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import R2D2, R2D3, DQfD

CODE = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 1, 0])
END = len(CODE)


class Lock(canter.JaxEnv):
    """Any wrong digit ends it. With `cued`, the last digit is a side shown at the start."""

    observation_space, action_space = spaces.Box(-1, 1, (END + 1,)), spaces.Discrete(2)

    def __init__(self, cued=False):
        self.cued = cued

    def reset(self, key):
        return jax.random.bernoulli(key).astype(int) * self.cued, 0

    def step(self, state, action, key):
        side, place = state
        right = action == jnp.where(place == END - 1, side, jnp.asarray(CODE)[place])
        opened = right & (place == END - 1)
        return canter.JaxStep((side, place + 1), opened, opened | ~right)

    def observe(self, state):
        side, place = state
        return jnp.append(jax.nn.one_hot(place, END), (place == 0) * (2 * side - 1))


def openings(sides):
    places = np.tile(np.arange(END), len(sides))
    states = np.repeat(sides, END), places
    last = places == END - 1
    return canter.Dataset.from_arrays(
        np.array(jax.vmap(Lock().observe)(states)),
        np.where(last, states[0], CODE[places]),
        last.astype(float),
        terminated=last,
        endings="terminated",
        observation_space=Lock.observation_space,
        action_space=Lock.action_space,
    )


def share_opened(run, env):
    return canter.evaluate(run.policy, env, episodes=200).returns.mean()


@pytest.mark.parametrize(("demonstrated", "expected"), [(True, 1.3), (False, 0)])
def test_the_margin_loss_is_for_demonstrations_alone(demonstrated, expected):
    algo = DQfD(net_arch=(), dueling=False, margin=0.8)
    model, batch = tabular(algo, [[1, 0.5]]), window([[1]])
    fit = algo.loss(model, model, batch._replace(demonstrated=jnp.array([demonstrated])), KEY)
    assert fit.terms["loss/margin"] == pytest.approx(expected)


@pytest.mark.slow
def test_dqfd_opens_a_lock_after_pretraining_on_one_demonstration():
    run = train_small("dqfd", Lock, data=openings([0]), pretrain_steps=1000, steps=8)
    assert share_opened(run, Lock) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "lowest", "highest"),
    [("r2d3", 0.95, 1), ("dqfd", 0.35, 0.65), ("r2d2", 0, 0), ("dqn", 0, 0)],
)
@pytest.mark.optimised
def test_a_lock_with_a_cue_needs_demonstrations_and_memory(algo, lowest, highest):
    options = {"data": openings([0, 1])} if algo in ("dqfd", "r2d3") else {}
    if algo.startswith("r2d"):
        options |= {"net_arch": (32,), "burn_in": 0, "sequence_length": 40, "batch_size": 8}
        options |= {"target_update_interval": 200, "learning_rate": 2e-3}
        options |= {"memory": "gru", "train_freq": 1}
    elif algo == "dqfd":
        options |= {"net_arch": (32,), "n_envs": 8}
    run = canter.train(algo, Lock(cued=True), steps=40_000, eval_every=0, progress=False, **options)
    assert lowest <= share_opened(run, Lock(cued=True)) <= highest
    if not highest:
        assert {row["train/return"] for row in run.metrics} == {0}


def test_dqfd_adds_the_loss_over_one_step_to_that_over_many():
    algo = DQfD(net_arch=(), dueling=False, gamma=0.5, n_step_weight=2)
    model, batch = tabular(algo, [[0, 0]]), sequence([[0], [0]], [1.0, 4], [0, 0, 0])
    losses = algo.loss(model, model, batch._replace(demonstrated=jnp.array([False])), KEY)
    assert losses.terms["loss/q"] == 1**2 / 2 + 2 * 3**2 / 2


def test_r2d3_asks_for_its_share_of_demonstrations_where_r2d2_asks_for_none():
    assert R2D3(demo_ratio=0.3).phases()[1].data.demonstrations.share == 0.3
    assert R2D2().phases()[1].data.demonstrations is None
