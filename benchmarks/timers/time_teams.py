"""Time MAPPO on Spread, in Canter or in OpenRL, from the same settings.

Usage: python -m timers.time_teams canter|openrl WORKLOAD SEED THREADS sync|async ROLLOUTS
"""

import json
import sys
import time
from contextlib import redirect_stdout
from importlib.metadata import version

COPIES, EPISODE_STEPS = 100, 25
_SHARED = {"episode_length": EPISODE_STEPS, "lr": 7e-4, "critic_lr": 7e-4}
WORKLOADS = {
    "Feed-forward": _SHARED,
    "GRU, in chunks of 5": _SHARED | {"use_recurrent_policy": True, "data_chunk_length": 5},
}


def in_canter(settings: dict, seed: int, steps: int) -> float:
    import canter
    from canter.cli.importers.openrl import translate

    config = translate(settings | {"seed": seed}, "mappo", None).config
    quiet = {"eval_every": 0, "progress": False}
    run = canter.train(env="mpe/simple_spread-v4", n_envs=COPIES, steps=steps, **quiet, **config)
    return run.steps_per_second


def in_openrl(settings: dict, seed: int, steps: int, threads: int, stepping: str) -> float:
    import torch
    from openrl.configs.config import create_config_parser
    from openrl.envs.common import make
    from openrl.modules.common import PPONet
    from openrl.runners.common import PPOAgent

    given = settings | {"seed": seed, "pytorch_threads": threads, "log_interval": 1000}
    config = create_config_parser().parse_args([f"--{k}={json.dumps(v)}" for k, v in given.items()])
    env = make("simple_spread", env_num=COPIES, asynchronous=stepping == "async")
    agent = PPOAgent(PPONet(env, cfg=config, device="cpu"))
    torch.set_num_threads(threads)
    agent.train(total_time_steps=COPIES * EPISODE_STEPS)  # to warm up
    started = time.perf_counter()
    agent.train(total_time_steps=steps)
    seconds = time.perf_counter() - started
    env.close()
    return steps / seconds


def main(who: str, name: str, seed: str, threads: str, stepping: str, rollouts: str) -> None:
    given = WORKLOADS[name], int(seed), int(rollouts) * COPIES * EPISODE_STEPS
    with redirect_stdout(sys.stderr):
        rate = in_canter(*given) if who == "canter" else in_openrl(*given, int(threads), stepping)
    print(json.dumps({"rate": rate, "finished": time.time(), "version": version(who)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
