import jax.numpy as jnp
import pytest
from algos.batches import KEY, START, sequence, tabular
from gymnasium import spaces

from canter.algos import PQN
from canter.core.experience import Obs
from canter.core.spec import Spec


@pytest.mark.parametrize(("q_lambda", "first_target"), [(0, 3), (0.5, 4), (1, 5)])
def test_the_targets_are_lambda_returns_of_the_greedy_values(q_lambda, first_target):
    """The second state is worth 4 and the third 12, so the second target is 8."""
    options = {"n_envs": 1, "n_steps": 2, "n_epochs": 1, "gamma": 0.5, "net_arch": ()}
    algo = PQN(q_lambda=q_lambda, **options)
    state = algo.init(tabular(algo, [[0, 0], [0, 4], [12, 0]]))
    update = algo.update(state, sequence([[0], [0]], [1.0, 2], [0, 1, 2]).steps, KEY, START)
    assert update.metrics["loss/q"] == pytest.approx((first_target**2 + 8**2) / 4)


def test_layer_normalisation_keeps_the_values_of_far_observations_bounded():
    algo = PQN()
    model = algo.build(Spec(spaces.Box(-1, 1, (2,)), spaces.Discrete(2)), KEY)
    far, farther = (algo.value(model, None, Obs(jnp.full((1, 2), x))) for x in (1e4, 1e6))
    assert farther.tolist() == pytest.approx(far.tolist(), abs=1e-3)
