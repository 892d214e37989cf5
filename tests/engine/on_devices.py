"""Training on several devices, which a process has to be started for.

Usage: on_devices.py FOLDER CASES [PORT RANK]
"""

import json
import sys
from pathlib import Path

import jax
import pytest
from helpers import train_small

import canter
from canter.jaxutil.devices import Devices
from canter.testing.jax_tasks import Drift
from canter.testing.subject import stop_at
from canter.testing.tasks import Follow

NORMALISED = {"norm_obs": True, "norm_reward": True, "n_envs": 4, "log_every": 64}
CASES = {
    "ppo": ("ppo", Drift("continuous"), NORMALISED),
    "dqn": ("dqn", Drift(), NORMALISED | {"prioritized_replay": True}),
    "sac-host": ("sac", lambda: Follow("continuous"), NORMALISED),
    "td3_bc": ("td3_bc", Drift("continuous"), {"steps": 20, "log_every": 10, "validation": 0.2}),
    "mappo": ("mappo", Drift(), NORMALISED),
    "r2d2": ("r2d2", Drift(), NORMALISED),
}


def train_case(name, **more):
    algo, env, options = CASES[name]
    return train_small(algo, env, **options | more)


def main(folder, cases, port=None, rank=0):
    if port is not None:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            2,
            int(rank),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    size, compile_it, programs, facts = jax.device_count(), Devices.compile, [], {}

    def watched(*arguments, **keywords):
        programs.append(compile_it(*arguments, **keywords))
        return programs[-1]

    Devices.compile = watched
    with pytest.raises(canter.CanterError, match="multiple of world_size"):
        train_case("ppo", world_size=size, batch_size=33)
    for name in cases.split(","):
        if name == "moved":  # only one process is told to stop
            stop = stop_at(64) if int(rank) == jax.process_count() - 1 else None
            run = train_case("ppo", world_size=size, out=Path(folder, name), callback=stop)
        elif name == "arrived":
            run = canter.resume(Path(folder, name), env=CASES["ppo"][1], world_size=size)
        else:
            run = train_case(name, world_size=size, out=Path(folder, name))
        facts[name] = {
            "metrics": run.metrics,
            "path": run.path and str(run.path),
            "sums_over_devices": "all-reduce" in programs[-1].as_text(),
        }
    Path(folder, f"facts-{rank}.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
