import jax
import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, started
from gymnasium import spaces

from canter.algos import MASAC
from canter.algos.common.team import team_obs
from canter.core.experience import Obs, Step, Window
from canter.core.team import TeamSpec

POINT = spaces.Box(-1, 1, (1,))


def team(actions):
    return TeamSpec.of(dict.fromkeys("ab", (POINT, actions)), POINT)


def shown(state=0.0, alive=(True, True)):
    return Obs(jnp.ones((1, 2, 1)), alive=jnp.array([alive]), world=jnp.full((1, 1), state))


@pytest.mark.parametrize("actions", [POINT, spaces.Discrete(3)], ids=str)
def test_the_critics_see_the_state_and_the_actors_do_not(actions):
    algo = MASAC(net_arch=(8,), activation_fn="tanh")
    model = started(algo, team(actions)).model
    here, there = (model.actor(team_obs(shown(state)).value) for state in (0.0, 1.0))
    np.testing.assert_array_equal(here, there)
    assert algo.value(model, None, shown(0.0)) != algo.value(model, None, shown(1.0))


@pytest.mark.parametrize(
    ("actions", "action", "entropy"), [(POINT, 0.0, 0), (spaces.Discrete(2), 0, np.log(2))], ids=str
)
def test_each_living_agent_has_a_soft_target_of_its_own_reward(actions, action, entropy):
    """The first agent earns 3. The second is absent, so its 99 counts for nothing."""
    algo = MASAC(net_arch=(), gamma=0.5, ent_coef=2, backup_entropy=False)
    state = algo.init(jax.tree.map(jnp.zeros_like, algo.build(team(actions), KEY)))
    obs, no, reward = shown(alive=(True, False)), jnp.zeros((1, 2), bool), jnp.array([[3.0, 99]])
    step = Step(obs, jnp.full((1, 2, 1), action), reward, reward, obs, no, no, no[:, 0])
    batch = Window(jax.tree.map(lambda x: x[None], step), jnp.ones((1, 1), bool), jnp.ones(1))
    update = jax.jit(algo.learn)(state, batch, KEY, START)
    assert update.priorities.item() == pytest.approx(3 + 0.5 * 2 * entropy)
    assert update.metrics["loss/q"] == pytest.approx((3 + entropy) ** 2 / 2)


def test_a_dimension_that_an_agent_lacks_does_not_narrow_the_others():
    obs = shown()._replace(mask=jnp.array([[[True, True], [True, False]]]))
    assert MASAC().entropy_target(obs, 2) == pytest.approx(-1.5 + 0.5 * np.log(2))
