"""Measure replay's memory and sampling, and a run on Pong. Writes to docs/performance.md."""

import argparse
import resource
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil
from common.publishing import machine, number, publish, table

import canter
from canter.core.algorithm import Priorities, Replayed
from canter.core.experience import Obs, Step
from canter.core.schedule import constant
from canter.replay.buffer import ReplayBuffer
from canter.replay.frame_store import Layout
from canter.replay.sum_tree import SumTree

CAPACITY, HORIZON, STACK, BATCH = 100_000, 50, 4, 32
PONG, PONG_STEPS, MORE_STEPS = "ALE/Pong-v5", 50_000, 1000


@jax.jit
def episode(key: jax.Array) -> Step:
    """Of noise, as stacks of 84×84 frames."""
    frames = jax.random.bits(key, (HORIZON + STACK, 84, 84), jnp.uint8)
    stacks = frames[jnp.arange(HORIZON + 1)[:, None, None] + jnp.arange(STACK)]
    zero, last = jnp.zeros((HORIZON, 1)), (jnp.arange(HORIZON) == HORIZON - 1)[:, None]
    return Step(Obs(stacks[:-1]), zero.astype(int), zero, zero, Obs(stacks[1:]), last, last, last)


def memory() -> str:
    request = Replayed(CAPACITY, BATCH, 3, Priorities(0.5, constant(1.0)))
    replay, first = ReplayBuffer((request,), HORIZON, 1, (Layout(0, STACK, -3),)), jax.random.key(0)
    empty, steps = jax.jit(replay.empty), episode(first)
    add = jax.jit(replay.add, donate_argnums=0).lower(jax.eval_shape(empty, steps), steps).compile()
    empty = empty.lower(steps).compile()  # now, so that the compiler's memory is not counted
    before = psutil.Process().memory_info().rss
    state = empty(steps)
    for count in range(2 * CAPACITY // HORIZON):
        state = jax.block_until_ready(add(state, episode(jax.random.fold_in(first, count))))
    grown = psutil.Process().memory_info().rss - before
    size = sum(x.nbytes for x in jax.tree.leaves(state))
    row = [number(int(state.held)), f"{size / 1e9:.3f}", f"{grown / 1e9:.3f}"]
    return table(["Steps held", "GB in arrays", "GB that the process grew by"], [row])


def timed(env: str, **options: Any) -> tuple[canter.Run, dict[int, float]]:
    """A run of `dqn`, and the time at each step that it logged."""
    times: dict[int, float] = {}

    def note(row: dict[str, Any], run: canter.Run) -> None:
        times[row["step"]] = time.perf_counter()

    return canter.train("dqn", env, eval_every=0, callback=note, **options), times


def rate(times: dict[int, float], start: int, end: int) -> str:
    return number((end - start) / (times[end] - times[start]))


def sampling() -> str:
    repeats = 2000

    @jax.jit
    def churn(tree: SumTree) -> SumTree:
        def once(count: jax.Array, tree: SumTree) -> SumTree:
            key = jax.random.key(count)
            return tree.set(tree.draw(key, BATCH)[0], jax.random.uniform(key, (BATCH,)))

        return jax.lax.fori_loop(0, repeats, once, tree)

    def microseconds(size: int) -> str:
        tree = SumTree.empty(size).set(jnp.arange(size), jnp.ones(size))
        times = timeit.repeat(lambda: jax.block_until_ready(churn(tree)), number=1, repeat=4)
        return f"{1e6 * min(times) / repeats:.0f}"

    def training_rate(size: int) -> str:
        options = {"buffer_size": size, "prioritized_replay": True, "preset": "none"}
        _, times = timed("CartPole-v1", steps=1_200_000, log_every=100_000, **options)
        return rate(times, 1_000_000, 1_200_000)

    rows = [[number(n), microseconds(n), training_rate(n)] for n in (1000, 30_000, 1_000_000)]
    headings = ["Priorities", f"Microseconds to draw and change {BATCH}", "Steps a second of `dqn`"]
    return table(headings, rows)


def pong() -> str:
    with tempfile.TemporaryDirectory() as folder:
        run, times = timed(PONG, out=folder, steps=PONG_STEPS, buffer_size=CAPACITY, log_every=1000)
        saved = Path(folder, "checkpoint.safetensors").stat().st_size
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        resumed = canter.resume(folder, steps=PONG_STEPS + MORE_STEPS)
        score = canter.evaluate(canter.load(folder), PONG, episodes=2).returns.mean()

    starts = run.config["learning_starts"]
    rows = [
        ["Steps a second before learning starts", rate(times, 1000, starts - 1000)],
        ["Steps a second while learning", rate(times, starts + 1000, PONG_STEPS - 1000)],
        [f"Seconds for {number(run.steps)} steps", number(run.seconds)],
        ["Peak GB of the process, saving included", f"{peak / 1e9:.2f}"],
        ["GB of the checkpoint", f"{saved / 1e9:.2f}"],
        [f"Return after resuming to {number(resumed.steps)} steps", f"{score:.1f}"],
    ]
    return table(["Measure", "Value"], rows)


def main() -> None:
    parts = {"replay-memory": memory, "sampling": sampling, "pong": pong}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, help="one at a time, so that memory starts afresh")
    part = parser.parse_args().part
    text = f"{parts[part]()}\n\nMeasured on {machine()}."
    print(text)
    publish("performance.md", part, text)


if __name__ == "__main__":
    main()
