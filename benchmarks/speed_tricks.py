"""Time each of the speed tricks in the networks and the loop, on against off."""

from contextlib import nullcontext
from statistics import median
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from common.publishing import machine, number, publish, table
from common.workloads import WORKLOADS
from gymnasium import spaces

import canter
from canter.jaxutil.packing import Packing
from canter.nets import layers

ROUNDS = 3


class Screen(canter.JaxEnv):
    observation_space, action_space = spaces.Box(0, 255, (84, 84, 4), np.uint8), spaces.Discrete(4)

    def reset(self, key):
        return jnp.uint8(0)

    def step(self, state, action, key):
        return canter.JaxStep(state + 1, action == 0)

    def observe(self, state):
        return jnp.full((84, 84, 4), state)


def xla_convolution(self, x):
    kernel = self.patches.weight.reshape(self.size, self.size, x.shape[-1], -1)
    layout, strides = ("NHWC", "HWIO", "NHWC"), (self.stride, self.stride)
    y = jax.lax.conv_general_dilated(x, kernel, strides, "VALID", dimension_numbers=layout)
    return y + self.patches.bias


def unpacked(self, like, largest=None, init=Packing.__init__):
    init(self, like, largest=-1)


def workload(name, steps, **options):
    own = WORKLOADS[name]
    return own.algo, own.env, own.options | {"steps": steps, "preset": "none"} | options


PLAIN_GRADIENT = layers, "_product", layers._dot
CASES = {
    "A dense layer's own gradient: sac-pendulum": (PLAIN_GRADIENT, workload("sac-pendulum", 500)),
    "The same: ppo-cartpole": (PLAIN_GRADIENT, workload("ppo-cartpole", 200_000)),
    "Convolution by patches: `dqn` on 84×84 frames": (
        (layers.Convolution, "__call__", xla_convolution),
        ("dqn", Screen, {"steps": 40, "learning_starts": 8, "buffer_size": 100, "batch_size": 32}),
    ),
    "Packing arrays: dqn-cartpole, host": (
        (Packing, "__init__", unpacked),
        workload("dqn-cartpole", 8000, backend="host"),
    ),
}


def rate(algo, env, options):
    runs = (canter.train(algo, env, progress=False, eval_every=0, **options) for _ in range(ROUNDS))
    return median(run.steps_per_second for run in runs)


def main() -> None:
    rows = []
    for name, (switch, run) in CASES.items():
        rates = []
        for state in (nullcontext(), mock.patch.object(*switch)):
            with state:
                rates.append(rate(*run))
        rows.append(
            [name, *(number(x, int(x < 100)) for x in rates), f"{rates[0] / rates[1]:.2f}×"]
        )
    text = f"{table(['Trick', 'On', 'Off', 'Gain'], rows)}\n\nMeasured on {machine()}."
    print(text)
    publish("performance.md", "tricks", text)


if __name__ == "__main__":
    main()
