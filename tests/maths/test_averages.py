import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from canter.maths.averages import Moments, masked_mean, standardize


def test_padding_stays_out_even_as_a_nan():
    x, keep = jnp.array([1, jnp.nan, 3]), jnp.array([True, False, True])
    assert masked_mean(x, keep) == 2
    assert standardize(x, keep)[keep].tolist() == pytest.approx([-1, 1])
    assert masked_mean(x, jnp.zeros(3, bool)) == 0


@given(arrays("f4", (3, 4, 2), elements=st.floats(900, 1100, width=32)), arrays(bool, (3, 4)))
def test_running_moments_are_those_of_all_kept_samples(batches, keep):
    moments = Moments.empty((2,))
    for batch, kept in zip(batches, keep, strict=True):
        moments = moments.add(jnp.where(kept[:, None], batch, jnp.nan), jnp.array(kept))
    samples = batches[keep].astype(float)
    mean, variance = (samples.mean(0), samples.var(0)) if keep.any() else ([0, 0], [1, 1])
    assert np.asarray(moments.mean) == pytest.approx(mean, rel=1e-5)
    assert np.asarray(moments.variance) == pytest.approx(variance, rel=1e-3, abs=1e-2)
