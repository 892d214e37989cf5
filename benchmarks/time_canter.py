"""Time one workload in Canter.

Usage: time_canter.py compiled|host WORKLOAD SEED
"""

import json
import sys
import time

from workloads import SCORE_EPISODES, SCORE_SEED, WORKLOADS, steady_rate

import canter


def main(backend: str, name: str, seed: str) -> None:
    workload, marks = WORKLOADS[name], []
    run = canter.train(
        workload.algo,
        workload.env,
        steps=workload.steps,
        seed=int(seed),
        preset="none",
        backend=backend,
        eval_every=0,
        progress=False,
        callback=lambda row, run: marks.append((run.steps, time.perf_counter())),
        **workload.options,
    )
    finished = time.time()
    score = canter.evaluate(run.policy, workload.env, episodes=SCORE_EPISODES, seed=SCORE_SEED)
    result = {
        "rate": steady_rate(marks),
        "score": float(score.returns.mean()),
        "finished": finished,
        "version": canter.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
