"""Time one workload in Canter.

Usage: python -m timers.time_canter compiled|host|workers|envpool WORKLOAD SEED
    [TIMES_THE_STEPS TIMES_THE_REPLAY]
"""

import json
import sys
import time

import psutil
from common.workloads import SCORE_EPISODES, SCORE_SEED, WAYS, WORKLOADS, steady_rate

import canter

RAW = {"norm_obs": False, "norm_reward": False}
AS_THE_PEERS = {
    "ppo": {"log_std_init": 0},
    "dqn": RAW
    | {
        "return_steps": 1,
        "huber_delta": 1,
        "epsilon": {"kind": "linear", "start": 1, "end": 0.05, "fraction": 0.2},
    },
    "sac": RAW | {"tau": 0.005, "ent_coef_init": 1, "activation_fn": "relu"},
}


def main(way: str, name: str, seed: str, longer: str = "1", larger: str = "1") -> None:
    workload, marks, memory, process = WORKLOADS[name], [], [], psutil.Process()
    options = AS_THE_PEERS[workload.algo] | workload.options | WAYS[way]
    if "buffer_size" in options:
        options["buffer_size"] *= int(larger)

    def mark(row: dict[str, float], run: canter.Run) -> None:
        marks.append((run.steps, time.perf_counter()))
        memory.append(process.memory_info().rss)

    run = canter.train(
        workload.algo,
        workload.env,
        steps=workload.steps * int(longer),
        seed=int(seed),
        preset="none",
        eval_every=0,
        progress=False,
        callback=mark,
        **options,
    )
    finished = time.time()
    score = canter.evaluate(run.policy, workload.env, episodes=SCORE_EPISODES, seed=SCORE_SEED)
    result = {
        "rate": steady_rate(marks),
        "score": float(score.returns.mean()),
        "early_bytes": memory[len(memory) // 5],
        "late_bytes": memory[-1],
        "finished": finished,
        "version": canter.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
