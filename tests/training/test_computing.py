"""How a program is computed: on how many threads, and at what precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import train_small

from canter.jaxutil.devices import Devices
from canter.jaxutil.threads import one_thread_cpu, typical_product
from canter.testing.jax_tasks import Drift
from canter.testing.subject import weights


def test_the_typical_product_counts_each_turn_of_a_loop():
    def work(small, large):
        looped = jax.lax.scan(lambda x, _: (x @ x, None), small, length=8)[0]
        return looped, jax.lax.cond(small[0, 0] > 0, lambda: large @ large, lambda: large)

    code = jax.make_jaxpr(work)(jnp.ones((2, 2)), jnp.ones((4, 4)))
    assert typical_product(code) == (8 + 64) / 2  # half of the work is in products of each size


def test_only_small_products_keep_to_one_thread():
    small = Devices("cpu").suited_to(1e5)
    assert small.put(np.zeros(1)).devices() == {one_thread_cpu()}
    assert small.suited_to(1e8).first is jax.devices("cpu")[0]


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "steps"), [("ppo", 32), ("sac", 44)])
def test_bfloat16_rounds_the_products_but_not_the_weights(algo, steps):
    options = {"steps": steps, "log_every": steps, "norm_obs": False}  # or the first inputs are 0
    fine, coarse = (
        train_small(algo, Drift("continuous"), precision=precision, **options)
        for precision in ("float32", "bfloat16")
    )
    loss = "loss/value" if algo == "ppo" else "loss/q"
    assert 1e-6 < abs(coarse.metrics[-1][loss] / fine.metrics[-1][loss] - 1) < 2e-2
    assert {x.dtype.name for x in weights(coarse.policy).values()} == {"float32", "int32"}
