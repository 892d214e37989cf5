import jax.numpy as jnp
import numpy as np
import pytest
from algos.batches import KEY, START, tabular, window
from gymnasium import spaces
from helpers import train_small

import canter
from canter.algos import BDQ
from canter.core.experience import Obs

HIDDEN = np.array([3, 0, 4, 1, 1, 2, 0, 4])


class Dials(canter.JaxEnv):
    observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([5] * 8)

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return canter.JaxStep(0, (action == HIDDEN).mean(), True)

    def observe(self, state):
        return state


def test_eight_dials_are_set_with_forty_advantages():
    policy = train_small("bdq", Dials, steps=8000, epsilon=0.5, buffer_size=8000).policy
    assert policy.act(0).tolist() == HIDDEN.tolist()
    with pytest.raises(canter.CanterError, match="an output for each combination"):
        train_small("dqn", Dials)


def test_each_branch_is_centred_on_the_value_and_all_share_one_target():
    algo, space = BDQ(net_arch=(), gamma=1), spaces.MultiDiscrete([3, 2])
    model = tabular(algo, [[0] * 7, [10, 1, 2, 6, 0, 2, 99]], space)  # the 99 is padding
    q = algo.q_values(model, Obs(jnp.array([1])))[0]
    assert (q[0].tolist(), q[1, :2].tolist()) == ([8, 9, 13], [9, 11])
    assert algo.loss(model, model, window([[0, 0]], next_obs=1), KEY).priorities == 2 * 12


def test_bins_reach_both_ends_of_a_continuous_action():
    algo = BDQ(net_arch=(), n_bins=3)
    model = tabular(algo, [[0, 1, 0, 0, 0, 1, 0, 0, 0, 1]], spaces.Box(-1, 1, (3,)))
    action = algo.act(model, None, Obs(jnp.array([0])), KEY, START, explore=False).action
    assert action.tolist() == [[-1, 0, 1]]
    errors = algo.loss(model, model, window(action, terminated=True), KEY).priorities
    assert errors == pytest.approx(3 * 2 / 3)
