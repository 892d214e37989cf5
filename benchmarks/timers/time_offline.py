"""Time one offline workload, in Canter or in d3rlpy's own environment.

Usage: python -m timers.time_offline canter|d3rlpy WORKLOAD SEED THREADS [SHARE_OF_STEPS]
"""

import json
import sys
import time

import numpy as np
from common.workloads import OFFLINE_WORKLOADS, OfflineWorkload, steady_rate

ROWS, OBSERVATIONS, ACTIONS, EPISODE_STEPS = 100_000, 11, 3, 1000  # the hopper's sizes
BATCH_SIZE, ACTION_SAMPLES = 256, 10

Marks = list[tuple[int, float]]


def random_log() -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    return {
        "observations": generator.normal(size=(ROWS, OBSERVATIONS)).astype(np.float32),
        "actions": generator.uniform(-1, 1, (ROWS, ACTIONS)).astype(np.float32),
        "rewards": generator.normal(size=ROWS).astype(np.float32),
        "terminals": np.zeros(ROWS),
        "timeouts": 1.0 * (np.arange(1, ROWS + 1) % EPISODE_STEPS == 0),
    }


def in_canter(workload: OfflineWorkload, steps: int, seed: int, threads: int) -> tuple[Marks, str]:
    import canter

    marks: Marks = []
    canter.train(
        workload.algo,
        data=canter.Dataset.from_arrays(**random_log(), action_space=(-1, 1)),
        steps=steps,
        seed=seed,
        net_arch=workload.net_arch,
        batch_size=BATCH_SIZE,
        norm_obs=False,
        norm_reward=False,
        validation=0,
        log_every=steps // 10,
        progress=False,
        callback=lambda row, run: marks.append((run.updates, time.perf_counter())),
        **({"n_action_samples": ACTION_SAMPLES} if workload.algo == "cql" else {}),
    )
    return marks, canter.__version__


def in_d3rlpy(workload: OfflineWorkload, steps: int, seed: int, threads: int) -> tuple[Marks, str]:
    import d3rlpy
    import torch

    torch.set_num_threads(threads)
    d3rlpy.seed(seed)
    network = d3rlpy.models.VectorEncoderFactory(list(workload.net_arch))
    sizes = {"actor_encoder_factory": network, "critic_encoder_factory": network}
    if workload.algo == "cql":  # with a fixed weight, as in Canter; tuning it is more work
        config = d3rlpy.algos.CQLConfig(
            batch_size=BATCH_SIZE, n_action_samples=ACTION_SAMPLES, alpha_learning_rate=0, **sizes
        )
    else:
        config = d3rlpy.algos.TD3PlusBCConfig(batch_size=BATCH_SIZE, **sizes)
    marks: Marks = []
    config.create(device="cpu").fit(
        d3rlpy.dataset.MDPDataset(**random_log()),
        n_steps=steps,
        n_steps_per_epoch=steps,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=lambda algo, epoch, step: marks.append((step, time.perf_counter())),
    )
    return marks, d3rlpy.__version__


def main(library: str, name: str, seed: str, threads: str, share: str = "1") -> None:
    workload, run = OFFLINE_WORKLOADS[name], {"canter": in_canter, "d3rlpy": in_d3rlpy}[library]
    marks, version = run(workload, int(float(share) * workload.steps), int(seed), int(threads))
    print(json.dumps({"rate": steady_rate(marks), "finished": time.time(), "version": version}))


if __name__ == "__main__":
    main(*sys.argv[1:])
