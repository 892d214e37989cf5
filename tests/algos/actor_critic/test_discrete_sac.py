import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, ONE, START, linear, settled, window, zeroed
from gymnasium import spaces

from canter.algos import DiscreteSAC
from canter.algos.actor_critic.sac import temperature as temperature_of
from canter.core.spec import Spec

TWO = Spec(spaces.Discrete(1), spaces.Discrete(2))
BANDIT = window([[0], [1]], reward=[1, 0], terminated=True)


@pytest.mark.parametrize(
    ("options", "chance", "temperature"),
    [({"ent_coef": 1}, 0.731, 1), ({"target_entropy": 0.5004}, 0.8, 0.721)],
)
def test_the_actor_is_the_softmax_of_the_values(options, chance, temperature):
    algo, model = settled(DiscreteSAC, TWO, BANDIT, net_arch=(), times=3000, **options)
    assert jax.nn.softmax(model.actor(ONE.value))[0, 0] == pytest.approx(chance, abs=0.005)
    assert temperature_of(algo, model) == pytest.approx(temperature, abs=0.01)


@pytest.mark.parametrize(("legal", "soft_value"), [(True, 2.5 + 2 * np.log(2)), (False, 1)])
def test_the_target_sums_over_the_legal_actions_with_the_smaller_critic(legal, soft_value):
    algo = DiscreteSAC(net_arch=(), gamma=0.5, ent_coef=2)
    state, batch = zeroed(algo, TWO), window([[0]], reward=10)
    critics = tuple(map(linear, state.model.critics, jnp.array([[1.0, 7], [3, 4]])))
    next_obs = batch.steps.next_obs._replace(mask=jnp.array([[[True, legal]]]))
    batch = batch._replace(steps=batch.steps._replace(next_obs=next_obs))
    update = algo.learn(state._replace(targets={"critics": critics}), batch, KEY, START)
    assert update.priorities.item() == pytest.approx(10 + 0.5 * soft_value)


def test_with_one_legal_action_there_is_no_entropy_to_chase():
    obs = BANDIT.steps.obs._replace(mask=jnp.eye(2, dtype=bool)[None])
    forced = BANDIT._replace(steps=BANDIT.steps._replace(obs=obs))
    algo, model = settled(DiscreteSAC, TWO, forced, net_arch=(), times=50, target_entropy=0.5)
    assert temperature_of(algo, model) == pytest.approx(algo.ent_coef_init, rel=1e-6)
