import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from canter.core.experience import Bounds
from canter.envs.actions import ActionMap
from canter.maths.bound_maps import to_interval

KINDS = "linear", "piecewise", "hyperbolic", "clip"


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("kind", "lower", "expected"),
    [
        ("linear", -1, [-1, -0.25, 0.5, 1.25, 2]),
        ("linear", 0.5, [0.5, 0.875, 1.25, 1.625, 2]),
        ("piecewise", -1, [-1, -0.5, 0, 1, 2]),
        ("piecewise", 0.5, [0.5, 0.505, 0.51, 1.255, 2]),
        ("hyperbolic", -1, [-1, -0.5714, 0, 0.8, 2]),
        ("hyperbolic", 0.5, [0.5, 0.5033, 0.51, 0.5296, 2]),
        ("clip", -1, [-1, -1, 0, 1, 2]),
        ("clip", 0.5, [0.5, 0.5, 0.5, 1, 2]),
    ],
)
def test_exact_values(xp, kind, lower, expected):
    bounds = Bounds(xp.full(5, float(lower)), xp.full(5, 2.0))
    found = to_interval(xp.linspace(-1, 1, 5), bounds, Bounds(-2.0, 2.0), kind)
    assert np.asarray(found) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@given(lower=st.floats(-2, 1), width=st.floats(1e-6, 1))
def test_every_map_rises_and_stays_inside_after_the_cast_to_float32(kind, lower, width):
    actions, x = ActionMap(spaces.Box(-2, 2, (1,)), kind), np.linspace(-1.5, 1.5, 31)[:, None]
    bounds = Bounds(np.full_like(x, lower), np.full_like(x, lower + width))
    sent = actions.to_env(x.astype(np.float32), actions.representable(bounds))[:, 0]
    assert sent.dtype == np.float32
    assert lower <= float(sent[0]) <= float(sent[-1]) <= lower + width
    assert (np.diff(sent) >= 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_an_interval_of_no_width_gives_its_point(kind):
    point = np.full(3, 0.25)
    found = to_interval(np.array([-1.0, 0, 1]), Bounds(point, point), Bounds(-2, 2), kind)
    assert found.tolist() == [0.25] * 3
