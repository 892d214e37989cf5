"""Say when Stable-Baselines3 has taken its first step of a workload. Runs in the peers' venv.

Usage: python -m timers.time_first_step WORKLOAD
"""

import sys

import stable_baselines3
from common.workloads import WORKLOADS
from stable_baselines3.common.env_util import make_vec_env


def main(name: str) -> None:
    workload = WORKLOADS[name]
    options = dict(workload.options)
    env = make_vec_env(workload.env, n_envs=options.pop("n_envs"))
    networks = {"net_arch": options.pop("net_arch")}
    learner = getattr(stable_baselines3, workload.algo.upper())
    model = learner("MlpPolicy", env, policy_kwargs=networks, **options)
    model.learn(workload.steps, callback=lambda *_: print("stepped", file=sys.stderr, flush=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
