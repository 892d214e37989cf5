"""What a value learner thinks of an illegal next action never reaches its loss."""

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from algos.batches import KEY, START, window
from gymnasium import spaces
from helpers import those_of

from canter.algos.registry import REGISTRY
from canter.core.spec import Spec

NAMES = [name for name, a in REGISTRY.items() if a.about.family in ("value", "recurrent")]
PLAIN = {"net_arch": (8,), "dueling": False, "burn_in": 0, "n_atoms": 2, "n_quantiles": 2}


def loss_when_action_1_is_worth(worth, name, legal):
    """One step by action 0, from a state in which it alone is legal."""
    own = {"burn_in": 1, "attention_span": 1} if name == "r2d2_gtrxl" else {}
    own |= {"v_min": -100, "v_max": 100}
    algo = REGISTRY[name](
        **those_of(name, PLAIN | {"n_envs": 1, "n_steps": 1, "learning_rate": 0} | own)
    )
    model = algo.build(Spec(spaces.Discrete(2), spaces.Discrete(2)), KEY)
    bias = model.q.output.bias.at[-1].add(worth)
    if name == "bdq":  # its advantages are centred, so this holds action 0's value still
        bias = bias.at[0].add(worth / 2)
    model = eqx.tree_at(lambda model: model.q.output.bias, model, bias)
    batch = window([[0]], next_obs=1)._replace(demonstrated=jnp.array([True]))
    obs = batch.steps.obs._replace(mask=jnp.array([[[True, False]]]))
    next_obs = batch.steps.next_obs._replace(mask=jnp.array([[[True, legal]]]))
    steps = batch.steps._replace(obs=obs, next_obs=next_obs)
    if name == "pqn":
        return algo.update(algo.init(model), steps, KEY, START).metrics["loss/q"]
    if algo.about.family == "recurrent":
        steps = steps._replace(extras=algo.begin(model).context)
        extras = jax.tree.map(lambda x: x[None, None], steps.extras)
        steps = jax.tree.map(lambda x: x.repeat(2, 0), steps._replace(extras=extras))
    return algo.loss(model, model, batch._replace(steps=steps), KEY).terms["loss/q"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_an_illegal_next_action_counts_for_nothing(name):
    masked = [float(loss_when_action_1_is_worth(worth, name, legal=False)) for worth in (-5, 5)]
    assert masked[0] == pytest.approx(masked[1], rel=1e-3)
    assert float(loss_when_action_1_is_worth(5, name, legal=True)) != pytest.approx(
        masked[1], rel=1e-3
    )
