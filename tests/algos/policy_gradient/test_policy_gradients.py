"""pg, ppo_pg, a2c and ppg, and those that learn from replay."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, window
from gymnasium import spaces
from helpers import train_small
from jax_tasks import Clockwork

import canter
from canter.algos import A2C, ACER, IMPALA, PG, PPG, PPOPG, PPGOffPolicy, PPOOffPolicy
from canter.algos.policy_gradient.acer import truncated_gradient, within_trust_region
from canter.algos.policy_gradient.pg import ended_since
from canter.algos.policy_gradient.ppg import auxiliary_epochs, joint_loss, policy_loss
from canter.algos.policy_gradient.ppo import compute_advantages
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.distributions import Categorical

SPEC = Spec(spaces.Discrete(8), spaces.Discrete(2))
BARE = {"net_arch": (), "ent_coef": 0, "normalize_advantage": False, "n_envs": 1}


def choosing(algo, chance):
    """A model that takes action 0 with this chance, and whose values are 0."""
    model = jax.tree.map(jnp.zeros_like, algo.build(SPEC, KEY))
    bias = model.actor.output.bias.at[:2].set(jnp.log(jnp.array([chance, 1 - chance])))
    return eqx.tree_at(lambda model: model.actor.output.bias, model, bias)


def episode(algo, model, rewards):
    """Action 0 in the states 0, 1 and so on, as `model` would have recorded it."""
    places, ends = jnp.arange(len(rewards)), jnp.arange(len(rewards)) == len(rewards) - 1
    steps = window(0 * places[:, None], rewards, 0.0, ends, places, places + 1).steps
    extras = algo.act(model, algo.begin(model), Obs(places), KEY, START, explore=True).extras
    steps = jax.tree.map(lambda x: x[0], steps)._replace(extras=extras)
    return jax.tree.map(lambda x: x[:, None], steps)


def with_advantages(algo, model, steps):
    own = getattr(algo, "compute_returns", getattr(algo, "compute_advantages", None))
    return own(model, steps) if own else compute_advantages(algo, model, steps)


def slopes(algo, then, now, value=0.0):
    """Of the loss in the logits, for a return of 2. Action 0's chance went from `then` to `now`."""
    model = choosing(algo, now)
    if value:
        model = eqx.tree_at(lambda model: model.critic.output.bias, model, jnp.full(1, value))
    batch = with_advantages(algo, model, episode(algo, choosing(algo, then), [2.0]))
    loss = (
        partial(algo.loss, clock=START)
        if hasattr(algo, "loss")
        else partial(policy_loss, algo, START)
    )
    return jax.grad(lambda own: loss(own, batch)[0])(model).actor.output.bias.tolist()


@pytest.mark.parametrize(
    ("kind", "then", "expected"),
    [
        (PG, 0.5, 1),
        (PPOPG, 0.5, 1),
        (A2C, 0.5, 1),
        (PG, 1 / 3, 1),
        (PPOPG, 1 / 3, 0),  # a ratio of 1.5 is past the clip
        (PPOOffPolicy, 0.5, 1),
        (PPOOffPolicy, 0.25, 0),
        (PPGOffPolicy, 0.25, 0),
        (IMPALA, 0.25, 1),  # its ratio is truncated
        (IMPALA, 0.8, 0.625),
    ],
)
def test_the_gradient_for_a_fair_policy(kind, then, expected):
    found = slopes(kind(n_steps=2 if kind is A2C else 1, **BARE), then, 0.5)
    assert found[:2] == pytest.approx([-expected, expected])


@pytest.mark.parametrize("kind", [A2C, PPG, PPOOffPolicy, IMPALA])
def test_the_critic_is_the_baseline(kind):
    assert slopes(kind(n_steps=1, **BARE), 0.5, 0.5, value=5.0)[:2] == pytest.approx([1.5, -1.5])


@pytest.mark.parametrize("kind", [PG, PPOPG])
def test_returns_stand_in_for_a_critic(kind):
    algo = kind(gamma=0.5, n_steps=3, **BARE)
    model = choosing(algo, 0.5)
    assert model.critic is None
    returns = with_advantages(algo, model, episode(algo, model, [1.0, 1, 1])).advantage
    assert returns.ravel().tolist() == [1.75, 1.5, 1]


def test_an_episode_is_learned_from_once_when_it_has_ended():
    last = jnp.array([0, 1, 0, 0, 1, 0, 1, 0], bool)[:, None]
    assert ended_since(last, 4).ravel().astype(int).tolist() == [0, 0, 1, 1, 1, 1, 1, 0]


class Endless(Clockwork):
    def step(self, state, action, key):
        return canter.JaxStep(state, action == 1)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "learns"), [("a2c", True), ("pg", False)])
def test_only_a_critic_learns_from_a_task_that_never_ends(algo, learns):
    policy = train_small(algo, Endless, steps=6000, learning_rate=0.01, gamma=0.5).policy
    share = np.mean([policy.act([0], explore=True) == 1 for _ in range(200)])
    assert share > 0.9 if learns else share < 0.4


def test_impala_corrects_its_targets_for_the_policy_that_acted():
    algo = IMPALA(gamma=0.9, gae_lambda=1, **BARE)
    earlier, later = (episode(algo, choosing(algo, chance), [1.0, 1]) for chance in (0.8, 0.2))
    steps = jax.tree.map(lambda x, y: jnp.stack([x[0], y[1]]), earlier, later)
    targets = with_advantages(
        algo, choosing(algo, 0.4), steps
    ).value_target  # the ratios are 0.5 and 2
    assert targets.ravel().tolist() == pytest.approx([0.95, 1])


def test_the_cloning_term_is_a_whole_divergence():
    before, after = (Categorical(jnp.log(jnp.array([p]))) for p in ([0.5, 0.5], [0.9, 0.1]))
    assert before.kl(after) == pytest.approx(0.511, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [PPG, PPGOffPolicy])
def test_the_auxiliary_phase_teaches_values_and_keeps_the_policy(kind):
    def after_the_phase(clone_coef):
        options = {"n_steps": 7, "aux_epochs": 300, "learning_rate": 0.01, "clone_coef": clone_coef}
        algo = kind(**BARE | options | {"net_arch": (4,)})
        model = algo.build(SPEC, KEY)
        output = lambda model: model.actor.output.weight  # noqa: E731
        model = eqx.tree_at(output, model, 150 * output(model))  # so that the trunk matters
        batch = with_advantages(algo, model, episode(algo, model, [1.0, -2, 0, 3, -1, 0, 2]))
        learned = auxiliary_epochs(algo, algo.init(model), batch, KEY, START).state.model
        assert not np.allclose(learned.actor.hidden[0].weight, model.actor.hidden[0].weight)
        before, after = (joint_loss(clone_coef, own, batch)[1] for own in (model, learned))
        assert after["loss/aux_value"] < before["loss/aux_value"] / 10
        return after["policy/aux_kl"]

    assert after_the_phase(1) < min(0.005, after_the_phase(0) / 10)


@pytest.mark.slow
def test_ppg_offpolicys_critic_draws_from_a_longer_past_than_its_actor(monkeypatch):
    """Clockwork shows the time, so the oldest observation of a batch tells how far back it went."""

    def spying(name):
        learn = getattr(PPGOffPolicy, name)

        def spy(self, state, window, key, clock):
            age = clock.steps - 1000 * window.steps.obs.value.min()
            update = learn(self, state, window, key, clock)
            return update._replace(metrics=update.metrics | {f"age/{name}": age})

        monkeypatch.setattr(PPGOffPolicy, name, spy)

    spying("update"), spying("update_critic")
    sizes = {"n_envs": 1, "buffer_size": 32, "value_buffer_size": 256, "batch_size": 256}
    row = train_small(
        "ppg_offpolicy", Clockwork, steps=640, norm_obs=False, log_every=64, **sizes
    ).metrics[-1]
    assert 16 < row["age/update"] <= 32.01
    assert 200 < row["age/update_critic"] <= 256.01


def test_acers_trust_region():
    g, k = jnp.array([3.0, 0]), jnp.array([1.0, 0])
    assert within_trust_region(g, k, 1).tolist() == [1, 0]
    assert within_trust_region(-g, k, 1).tolist() == [-3, 0]


@pytest.mark.parametrize("c", [0.1, 1, 2, 100])
def test_acers_correction_makes_up_for_any_truncation(c):
    pi, mu, q = jnp.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6], [1, 5, -2]])
    advantage = q - pi @ q
    each = truncated_gradient(pi, mu, q, jnp.arange(3), advantage, c)
    assert (mu @ each).tolist() == pytest.approx(advantage.tolist(), abs=1e-3)


def test_ppgs_joint_loss_has_the_value_head_the_cloning_term_and_the_critic():
    algo = PPG(n_steps=1, **BARE)
    earlier, model = choosing(algo, 0.5), choosing(algo, 0.9)
    batch = with_advantages(algo, earlier, episode(algo, earlier, [2.0]))
    assert joint_loss(10, model, batch)[0] == pytest.approx(2 + 10 * 0.5108 + 2, abs=1e-3)


@pytest.mark.parametrize("kind", [PPG, PPGOffPolicy])
def test_the_auxiliary_phase_moves_the_actors_value_head_towards_the_return(kind):
    algo = kind(n_steps=1, aux_epochs=1, learning_rate=0.1, **BARE)
    model = choosing(algo, 0.5)
    steps = episode(algo, model, [2.0])
    batch = steps if kind is PPG else window([[0]])._replace(steps=steps)
    (phase,) = (phase for phase in algo.phases() if phase.name == "auxiliary")
    learned = phase.update(algo.init(model), batch, KEY, START).state.model
    assert learned.actor.output.bias - model.actor.output.bias == pytest.approx([0, 0, 0.1], 1e-3)


def test_acers_critic_learns_retraces_targets():
    algo = ACER(gamma=0.5, net_arch=())
    steps = episode(algo, choosing(algo, 0.8), [1.0, 4])
    targets = algo.compute_advantages(choosing(algo, 0.4), steps).value_target
    assert targets.ravel().tolist() == pytest.approx([1 + 0.5 * 0.5 * 4, 4])
