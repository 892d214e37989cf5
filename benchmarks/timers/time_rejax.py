"""Time a PPO workload in Rejax. Runs in its own environment.

Usage: python -m timers.time_rejax WORKLOAD SEED
"""

import json
import sys
import time
from importlib.metadata import version

import jax
import rejax
from common.workloads import SCORE_EPISODES, SCORE_SEED, WORKLOADS, steady_rate

CALLS = 10


def main(name: str, seed: str) -> None:
    workload = WORKLOADS[name]
    options, rollout = workload.options, workload.options["n_envs"] * workload.options["n_steps"]
    algo = rejax.PPO.create(
        env=workload.env,
        num_envs=options["n_envs"],
        num_steps=options["n_steps"],
        num_minibatches=rollout // options["batch_size"],
        num_epochs=options["n_epochs"],
        learning_rate=options["learning_rate"],
        max_grad_norm=0.5,
        agent_kwargs={"hidden_layer_sizes": options["net_arch"], "activation": "tanh"},
    )
    # The inner loop of its `train`, without the evaluations.
    iterations = -(-workload.steps // (rollout * CALLS))
    advance = jax.jit(
        lambda state: jax.lax.fori_loop(0, iterations, lambda _, s: algo.train_iteration(s), state)
    )
    state, marks = algo.init_state(jax.random.PRNGKey(int(seed))), []
    for call in range(1, CALLS + 1):
        state = jax.block_until_ready(advance(state))
        marks.append((call * iterations * rollout, time.perf_counter()))
    finished = time.time()
    _, returns = rejax.evaluate.evaluate(
        algo.make_act(state),
        jax.random.PRNGKey(SCORE_SEED),
        algo.env,
        algo.env_params,
        SCORE_EPISODES,
        algo.env_params.max_steps_in_episode,
    )
    result = {"rate": steady_rate(marks), "score": float(returns.mean()), "finished": finished}
    print(json.dumps(result | {"version": version("rejax")}))


if __name__ == "__main__":
    main(*sys.argv[1:])
