import jax
import jax.numpy as jnp
import numpy as np
import pytest

from canter.maths.branches import from_joint, legal_by_branch, legal_joint, to_joint
from canter.maths.choices import epsilon_greedy, greedy, new_draws, shuffles, sticky_draws

KEY, ROWS = jax.random.key(0), 40_000
VALUES = jnp.tile(jnp.array([0.0, 1.0, 5.0, 9.0]), (ROWS, 1))
LEGAL = jnp.array([True, True, True, False])


def shares(actions):
    return np.bincount(actions, minlength=4) / len(actions)


def test_greedy_is_legal_whatever_the_values():
    assert greedy(VALUES[0]) == 3
    assert greedy(VALUES[0], LEGAL) == 2
    assert greedy(jnp.array([0, -jnp.inf]), jnp.array([False, True])) == 1


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_each_row_has_its_own_coin(epsilon):
    found = shares(epsilon_greedy(new_draws(KEY, VALUES), VALUES, epsilon, LEGAL))
    assert found[:3] == pytest.approx(epsilon / 3 + np.array([0, 0, 1 - epsilon]), abs=0.01)
    assert found[3] == 0


def test_sticky_draws_last_but_leave_the_shares_as_they_are():
    first = sticky_draws(KEY, jnp.zeros((ROWS, 5)), 0.9)
    second = sticky_draws(jax.random.key(1), first, 0.9)
    assert (first == second).all(-1).mean() == pytest.approx(0.9, abs=0.01)
    for draws in (first, second):
        found = shares(epsilon_greedy(draws, VALUES, 0.3, LEGAL))
        assert found == pytest.approx([0.1, 0.1, 0.8, 0], abs=0.01)


@pytest.mark.parametrize("size", [1, 5, 1024, 2**14 + 1])
def test_shuffles_are_permutations(size):
    assert (np.sort(shuffles(KEY, 2, size)) == np.arange(size)).all()


def test_shuffles_are_even():
    _, counts = np.unique(shuffles(KEY, 60_000, 3), axis=0, return_counts=True)
    assert counts == pytest.approx([10_000] * 6, rel=0.04)


def test_branches_and_joint_actions_agree():
    branches, mask = (3, 2), jnp.array([1, 0, 1, 0, 1], bool)
    parts = from_joint(branches, jnp.arange(6))
    assert parts.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]]
    assert to_joint(branches, parts).tolist() == list(range(6))
    assert parts[legal_joint(branches, mask)].tolist() == [[0, 1], [2, 1]]
    assert legal_by_branch(branches, mask).astype(int).tolist() == [[1, 0, 1], [0, 1, 0]]
    assert legal_by_branch(branches, None).astype(int).tolist() == [[1, 1, 1], [1, 1, 0]]
