"""The most steps a second that a workload could reach: its environment alone, its arithmetic alone.

Usage: python -m timers.time_limits WORKLOAD
"""

import json
import sys
import time
import timeit
from collections.abc import Callable
from itertools import cycle, pairwise
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from common.workloads import WAYS, WORKLOADS, Workload


def best_rate(work: Callable[[], Any]) -> float:
    timer = timeit.Timer(work)
    calls = timer.autorange()[0]
    return calls / min(timer.repeat(7, calls))


def peak_flops() -> float:
    """Of a large float32 product on all cores, in XLA or in NumPy."""
    size = 1024
    here = np.random.default_rng(0).random((size, size), np.float32)
    there, product = jax.device_put(here), jax.jit(lambda x: x @ x)
    ways = lambda: product(there).block_until_ready(), lambda: here @ here
    return 2 * size**3 * max(map(best_rate, ways))


def flops_per_step(workload: Workload) -> float:
    """In the dense layers. A backward pass is two forward ones, or one if it moves no weights."""
    env, options = gym.make(workload.env), workload.options
    (seen,), space = env.observation_space.shape, env.action_space
    acted = int(space.n) if isinstance(space, gym.spaces.Discrete) else space.shape[0]

    def forward(inputs: int, outputs: int) -> int:
        return sum(2 * a * b for a, b in pairwise([inputs, *options["net_arch"], outputs]))

    if workload.algo == "ppo":
        return (forward(seen, acted) + forward(seen, 1)) * (1 + 3 * options["n_epochs"])
    rows = options["batch_size"] / options["train_freq"]
    if workload.algo == "dqn":  # double Q looks at the successor twice
        return forward(seen, acted) * (1 + rows * (3 + 2))
    actor, critics = forward(seen, 2 * acted), 2 * forward(seen + acted, 1)
    return actor + rows * (actor * (1 + 3) + critics * (1 + 3 + 2))


def gymnasium_rate(name: str) -> float:
    """Of one copy without its wrappers, under random actions."""
    env = gym.make(name)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1000)]
    bare, whole = env.unwrapped, isinstance(env.action_space, gym.spaces.Discrete)
    coming = cycle(list(map(int, actions)) if whole else actions)
    bare.reset(seed=0)
    return best_rate(lambda: bare.step(next(coming))[2] and bare.reset())


def envpool_rate(name: str, copies: int) -> float:
    import envpool

    env = envpool.make_gymnasium(name, num_envs=copies)
    env.reset()
    coming = cycle(np.random.default_rng(0).uniform(-1, 1, (1000, copies, *env.action_space.shape)))
    return copies * best_rate(lambda: env.step(next(coming)))


def main(name: str) -> None:
    workload = WORKLOADS[name]
    peak, alone = peak_flops(), gymnasium_rate(workload.env)
    rates = {way: {"arithmetic": peak / flops_per_step(workload)} for way in workload.ways}
    for way in rates.keys() - {"compiled", "envpool"}:
        rates[way]["environment"] = alone * WAYS[way].get("workers", 1)
    if "envpool" in rates:
        rates["envpool"]["environment"] = envpool_rate(workload.env, workload.options["n_envs"])
    print(json.dumps({"rates": rates, "peak_flops": peak, "finished": time.time()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
