import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import (
    KEY,
    LINE,
    ONE,
    SETTLING,
    START,
    linear,
    repeated,
    settled,
    started,
    window,
    zeroed,
)
from gymnasium import spaces

from canter.algos import TD3, TD3VAE
from canter.algos.actor_critic.td3_vae import StoredLatent
from canter.core.spec import Spec

SPEC = Spec(spaces.Discrete(1), spaces.Box(-1, 1, (8,)))
PLANE = np.float32([[1, 1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, -1, 1, -1]]) / 2
BEST = np.float32([0.5, -0.4])


def with_latents(batch, latent, decoded):
    return batch._replace(
        steps=batch.steps._replace(extras=StoredLatent(latent[None], decoded[None]))
    )


@pytest.mark.slow
def test_it_keeps_to_the_plane_of_its_data_where_td3_strays():
    places = jax.random.uniform(KEY, (256, 2), minval=-1)
    batch = window(places @ PLANE, -((places - BEST) ** 2).sum(-1), terminated=True)
    batch = with_latents(batch, jnp.zeros((256, 2)), jnp.zeros(256, bool))
    algo = TD3VAE(net_arch=(32, 32), latent_size=2, learning_rate=SETTLING | {"decay": 1000})
    state, _ = repeated(algo.update_vae, started(algo, SPEC), batch, 1000)
    state, _ = repeated(algo.learn, state, batch, 1000)

    def place_and_distance(algo, model):
        action = algo.act(model, None, ONE, KEY, START, explore=False).action[0]
        return PLANE @ action, np.linalg.norm(action - PLANE @ action @ PLANE)

    place, distance = place_and_distance(algo, state.model)
    assert (*place, distance) == pytest.approx((*BEST, 0), abs=0.12)
    assert place_and_distance(*settled(TD3, SPEC, batch))[1] > 0.5


def test_only_stale_latents_and_those_of_random_actions_are_renewed():
    algo = TD3VAE(net_arch=())
    model = zeroed(algo).model
    # It predicts a change as large as the latent, where there is none. The usual error is 1.
    decoder = jax.tree.map(lambda x: x.at[-1, -1].set(1) if x.ndim == 2 else x, model.decoder)
    model = model._replace(decoder=decoder, statistics=model.statistics._replace(error=1.0))
    stored, decoded = jnp.array([[1.9], [2.1], [0.5]]), jnp.array([True, True, False])
    latent, _ = algo.current_latents(
        model, with_latents(window([[0.0]] * 3), stored, decoded).steps
    )
    assert latent.ravel() == pytest.approx([1.9, 0, 0])


def test_the_latents_are_held_to_the_central_range_of_the_stored_actions():
    algo = TD3VAE(net_arch=(), learning_rate=0, latent_share=0.9)
    state = zeroed(algo, LINE)
    copying = jax.tree.map(lambda x: x.at[-1, 0].set(1) if x.ndim == 2 else x, state.model.encoder)
    copying = jax.tree.map(lambda x: x.at[1].set(-20) if x.ndim == 1 else x, copying)  # exactly
    batch = window(jnp.linspace(0, 1, 101)[:, None])
    model = algo.update_vae(state.with_parts(encoder=copying), batch, KEY, START).state.model
    assert np.ravel(model.statistics[:2]) == pytest.approx([0.05, 0.95])
    assert algo.act(model, None, ONE, KEY, START, explore=False).extras.latent == pytest.approx(0.5)


def test_the_auto_encoders_loss_has_the_action_the_prior_and_the_change_of_observation():
    algo = TD3VAE(net_arch=(), kl_weight=10, prediction_weight=100)
    state = zeroed(algo)
    encoder, decoder = linear(state.model.encoder, [3, 0]), linear(state.model.decoder, [0, 2])
    state = state.with_parts(encoder=encoder, decoder=decoder)
    loss = algo.update_vae(state, window([[0.5]]), KEY, START).metrics["loss/vae"]
    assert loss == pytest.approx(0.5**2 + 10 * 3**2 / 2 + 100 * 2**2)
