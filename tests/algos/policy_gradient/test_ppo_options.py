"""Each refinement of PPO has its effect."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from algos.batches import KEY, START, linear
from gymnasium import spaces
from helpers import train_small
from jax_tasks import Recall

import canter
from canter.algos import MAPPO, PPO
from canter.algos.policy_gradient.batch import Predictions, RolloutBatch
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.core.experience import Obs, Step
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.testing.logs import play
from canter.testing.tasks import Follow

SPEC = Spec(spaces.Discrete(3), spaces.Discrete(2))
TEAM = TeamSpec.of(dict.fromkeys("ab", (spaces.Discrete(3), spaces.Discrete(2))))
BARE = {"net_arch": (), "normalize_advantage": False, "ent_coef": 0}


def flat(algo, value=0.0):
    """A uniform policy, and a critic that gives `value`."""
    model = algo.build(SPEC, KEY)
    return replace(model, actor=linear(model.actor), critic=linear(model.critic, value))


def one_step(algo, model, ratio=1.0, advantage=0.0, target=0.0, old=None):
    zero, full = jnp.zeros((1, 1), int), lambda x: jnp.full((1, 1), x, float)
    known = Obs(zero), zero[..., None], zero == 0, algo.begin(model), None
    old = None if old is None else Predictions(None, full(old), None)
    batch = RolloutBatch(
        *known, full(np.log(0.5 / ratio)), full(advantage), full(target), old_predictions=old
    )
    return jax.grad(algo.loss, has_aux=True)(model, batch, START)


def rollout(algo, model, reward, alive=None):
    obs = Obs(jnp.arange(reward.size).reshape(reward.shape) % 3, alive=alive)
    yes, last = jnp.ones(reward.shape, bool), jnp.ones(reward.shape[:2], bool)
    return Step(
        obs, obs.value[..., None] % 2, reward, reward, obs, yes, ~yes, last, algo.begin(model)
    )


@pytest.mark.parametrize(
    ("dual_clip", "advantage", "loss"), [(None, -1, 10), (3, -1, 3), (3, 1, -1.2)]
)
def test_dual_clip_caps_only_a_negative_advantage(dual_clip, advantage, loss):
    algo = PPO(dual_clip=dual_clip, **BARE)
    grads, logged = one_step(algo, flat(algo), ratio=10, advantage=advantage)
    assert logged["loss/policy"] == pytest.approx(loss)
    assert bool(grads.actor.output.bias.any()) == (dual_clip is None)


@pytest.mark.parametrize(
    ("options", "loss", "slope"),
    [
        ({}, 16, -4),
        ({"huber_delta": 1}, 7, -1),
        ({"clip_range_vf": 0.5}, 20.25, 0),
        ({"clip_range_vf": 2}, 16, -4),
    ],
)
def test_the_value_loss(options, loss, slope):
    """The critic has moved from 0 to 1, towards 5."""
    algo = PPO(**BARE, **options)
    grads, logged = one_step(algo, flat(algo, 1.0), target=5, old=0)
    assert (logged["loss/value"], grads.critic.output.bias[0]) == pytest.approx((loss, slope))


def test_clipping_stalls_the_critic_within_one_rollout():
    algo = PPO(n_envs=1, n_steps=6, n_epochs=200, learning_rate=5e-3, clip_range_vf=0.2, **BARE)
    model = flat(algo)
    model = algo.update(
        algo.init(model), rollout(algo, model, jnp.ones((6, 1))), KEY, START
    ).state.model
    assert 0.2 < algo.value(model, algo.begin(model), Obs(jnp.array([0])))[0] < 0.35


@pytest.mark.parametrize("value_norm", ["running", "popart"])
def test_both_norms_standardise_the_targets_but_only_popart_keeps_the_estimates(value_norm):
    algo, obs = PPO(value_norm=value_norm, policy_vf_coef=1, net_arch=(4,)), Obs(jnp.arange(3))
    model = algo.build(SPEC, KEY)
    steps = rollout(algo, model, jnp.array([[90.0], [110.0]]))
    state, batch = algo.prepare(algo.init(model), steps)
    assert batch.value_target.ravel().tolist() == pytest.approx([-1, 1])
    before, after = (algo.value(m, algo.begin(m), obs) for m in (model, state.model))
    np.testing.assert_allclose(
        after, before if value_norm == "popart" else 100 + 10 * before, atol=1e-4
    )
    before, after = model.actor(obs.value), state.model.actor(obs.value)
    np.testing.assert_array_equal(after[:, :2], before[:, :2])
    if value_norm == "popart":
        np.testing.assert_allclose(100 + 10 * after[:, 2], before[:, 2], atol=1e-4)


def test_the_statistics_forget_at_their_rate():
    algo = PPO(value_norm="popart", value_norm_rate=0.5, net_arch=())
    state = algo.init(algo.build(SPEC, KEY))
    for reward in (3.0, 9.0):
        state, _ = algo.prepare(state, rollout(algo, state.model, jnp.full((2, 1), reward)))
    assert state.model.value_scale.mean == pytest.approx(7)


def test_the_actors_own_value_trains_its_trunk():
    def trunk_gradient(**options):
        algo = PPO(**BARE | {"net_arch": (4,)}, **options)
        return one_step(algo, algo.build(SPEC, KEY), target=5)[0].actor.hidden[0].weight

    assert not trunk_gradient().any()
    np.testing.assert_allclose(
        trunk_gradient(policy_vf_coef=2), 2 * trunk_gradient(policy_vf_coef=1)
    )
    assert trunk_gradient(policy_vf_coef=1).any()


@pytest.mark.parametrize(("normalize", "loss"), [(True, 0), (False, -100)])
def test_advantage_normalisation(normalize, loss):
    algo = PPO(net_arch=(), normalize_advantage=normalize)
    model = flat(algo)
    batch = compute_advantages(algo, model, rollout(algo, model, jnp.array([[90.0], [110.0]])))
    assert algo.loss(model, batch, START)[1]["loss/policy"] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "actor", "critic"),
    [
        ({"max_grad_norm": None}, 1, 200 * 2**0.5),
        ({"max_grad_norm": 2}, 2**-0.5 / 100, 2),
        ({"max_grad_norm": 2, "separate_grad_norms": True}, 1, 2),
    ],
)
def test_gradient_clipping(options, actor, critic):
    algo = PPO(**BARE, **options)
    grads = algo.clip_gradients(one_step(algo, flat(algo), advantage=1, target=200)[0])
    norms = optax.tree.norm(grads.actor), optax.tree.norm(grads.critic)
    assert norms == pytest.approx((actor, critic), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "steps"),
    [({"batch_size": 8}, 8), ({"n_minibatches": 2}, 4), ({"batch_size": None}, 2)],
)
def test_minibatches_by_size_or_by_count(options, steps):
    algo = PPO(n_envs=2, n_steps=16, n_epochs=2, net_arch=(), **options)
    model = algo.build(SPEC, KEY)
    state = algo.update(algo.init(model), rollout(algo, model, jnp.ones((16, 2))), KEY, START).state
    assert state.optimizer.steps == algo.phases()[0].gradient_steps == steps


@pytest.mark.parametrize(
    ("option", "metric", "masked", "unmasked"),
    [("value_active_masks", "loss/value", 4, 2), ("policy_active_masks", "loss/policy", -2, -1)],
)
def test_active_masks(option, metric, masked, unmasked):
    """One agent earns 2, and the other is absent."""
    for is_on, expected in [(True, masked), (False, unmasked)]:
        algo = MAPPO(**BARE, **{option: is_on})
        model = algo.build(TEAM, KEY)
        model = jax.tree.map(jnp.zeros_like, model)
        steps = rollout(algo, model, jnp.array([[[2.0, 0]]]), jnp.array([[[True, False]]]))
        assert algo.loss(model, compute_advantages(algo, model, steps), START)[1][
            metric
        ] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(("length", "reaches"), [(2, False), (4, True)])
def test_gradients_flow_back_through_a_chunk_or_the_whole_rollout(length, reaches):
    """Only the first of four steps shows state 2, and only the last has an advantage."""
    algo = PPO(
        n_envs=1, n_steps=4, memory="gru", sequence_length=length, **BARE | {"net_arch": (4,)}
    )
    model, no = algo.build(SPEC, KEY), jnp.zeros((4, 1), bool)
    memory = jax.tree.map(lambda x: jnp.zeros((4, 1, *x.shape)), algo.begin(model))
    obs, zeros = Obs(jnp.array([[2], [0], [0], [0]])), jnp.zeros((4, 1))
    batch = algo.rollout_batch(
        model, Step(obs, obs.value[..., None] * 0, zeros, zeros, obs, no, no, no, memory)
    )
    batch = algo.to_sequences(batch._replace(advantage=zeros.at[3].set(1), value_target=zeros))
    grads = jax.grad(algo.loss, has_aux=True)(model, batch, START)[0]
    assert bool(grads.actor.hidden[0].weight[2].any()) == reaches


@pytest.mark.slow
def test_cloning_comes_before_the_first_rollout_and_is_not_repeated_on_resuming(tmp_path):
    data = play(Follow, 1000, teacher=lambda obs: np.where(obs[:, :1] > 0, 3, 0))
    options = {"steps": 160, "n_steps": 80, "learning_rate": 5e-3, "out": tmp_path}
    (row,) = train_small("ppo", Follow, data=data, **options).metrics
    assert row["train/return"] > 7.5  # chance is 5
    assert row["loss/bc"] < np.log(4)
    resumed = canter.resume(tmp_path, steps=320, env=Follow, data=data, progress=False)
    assert "loss/bc" not in resumed.metrics[-1]


@pytest.mark.slow
def test_cloning_teaches_a_memory():
    sides = np.arange(60) % 2
    shown = np.zeros((60, 5, 2), np.float32)
    shown[:, 0, 0], shown[:, 4, 1] = 2 * sides - 1, 1
    ends = np.tile(np.arange(5) == 4, 60)
    actions, masks = np.repeat(sides, 5) * ends, np.ones((300, 3), bool)
    data = canter.Dataset.from_arrays(
        shown.reshape(-1, 2), actions, 1.0 * ends, terminated=ends, masks=masks
    )
    options = {"memory": "gru", "bc_epochs": 40, "learning_rate": 5e-3, "steps": 1}
    policy = train_small("ppo", Recall, data=data, **options).policy
    assert canter.evaluate(policy, Recall, episodes=20).returns.mean() == 1


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "rate"), [("ppo", 5e-3), ("happo", 5e-3), ("mat", 1e-3)])
def test_all_of_them_together_still_learn(algo, rate):
    options = {"dual_clip": 3, "clip_range_vf": 0.2, "huber_delta": 10, "value_norm": "popart"}
    options |= {"policy_vf_coef": 0.25, "n_minibatches": 2, "precision": "bfloat16"}
    run = train_small(algo, Follow, steps=6000, learning_rate=rate, eval_every=6000, **options)
    assert run.metrics[-1]["eval/return"] > 8.5
