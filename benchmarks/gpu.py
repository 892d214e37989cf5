"""Time what a GPU is for: many copies, many seeds, large updates. Writes to docs/performance.md.

With --trial it runs small versions on any device and writes nothing, to show that it works.
"""

import argparse
import time
from typing import Any

import jax
import jax.numpy as jnp
from common.publishing import number, publish, table
from common.workloads import WORKLOADS, steady_rate
from gymnasium import spaces

import canter


class Static(canter.JaxEnv):
    """Atari's shapes at nearly no cost, so that the network is what is timed."""

    observation_space = spaces.Box(0, 255, (4, 84, 84), "uint8")
    action_space = spaces.Discrete(6)
    max_episode_steps = 200

    def reset(self, key: jax.Array) -> jax.Array:
        return jax.random.bits(key, (84,), jnp.uint8)

    def step(self, state: jax.Array, action: jax.Array, key: jax.Array) -> canter.JaxStep:
        return canter.JaxStep(state + 1, (action == state[0] % 6).astype(float))

    def observe(self, state: jax.Array) -> jax.Array:
        return jnp.broadcast_to(state, self.observation_space.shape)


def rate(unit: str, algo: str, env: Any, seeds: int = 1, **options: Any) -> float:
    """Steps or updates a second, summed over the seeds."""
    marks = []

    def mark(row: dict[str, float], run: canter.Run) -> None:
        if run.config["seed"] == 0:
            marks.append((seeds * getattr(run, unit), time.perf_counter()))

    options |= {"preset": "none", "eval_every": 0, "eval_episodes": 1, "progress": False}
    options |= {"log_every": options["steps"] // 10, "callback": mark}
    if seeds == 1:
        canter.train(algo, env, **options)
    else:
        failed = canter.sweep(algo, env, seeds=range(seeds), parallel="batch", **options).failed
        assert not failed, failed[0].error
    return steady_rate(marks)


def cases(trial: bool) -> dict[str, tuple[str, str, Any, dict[str, Any]]]:
    ppo, sac = WORKLOADS["ppo-cartpole"], WORKLOADS["sac-pendulum"]
    copies, seeds, screens, rollouts = (16, 2, 1, 10) if trial else (4096, 256, 32, 200)
    wide = {"n_envs": copies, "batch_size": 32 * copies, "steps": rollouts * 128 * copies}
    many = {"seeds": seeds, "steps": 10_240 if trial else ppo.steps}
    pixels = {"n_envs": screens, "n_steps": 32, "batch_size": 8 * screens, "n_epochs": 4}
    pixels |= {"net_arch": [512], "steps": rollouts * 32 * screens}
    return {
        f"ppo-cartpole, {copies:,} copies": ("steps", "ppo", ppo.env, ppo.options | wide),
        f"ppo-cartpole, {seeds} seeds": ("steps", "ppo", ppo.env, ppo.options | many),
        "sac-pendulum": ("updates", "sac", sac.env, sac.options | {"steps": 100 * rollouts}),
        f"`ppo` with a CNN, batches of {8 * screens}": ("updates", "ppo", Static(), pixels),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true")
    trial, rows = parser.parse_args().trial, []
    for what, (unit, algo, env, options) in cases(trial).items():
        given = options | {"device": "auto" if trial else "gpu"}
        rates = [rate(unit, algo, env, **given, precision=kind) for kind in ("float32", "bfloat16")]
        rows.append([what, unit, *map(number, rates)])
    text = table(["Workload", "A second", "float32", "bfloat16"], rows)
    text += f"\n\nMeasured on one {jax.devices()[0].device_kind}, with JAX {jax.__version__}."
    print(text)
    if not trial:
        publish("performance.md", "gpu", text)


if __name__ == "__main__":
    main()
