"""The runs behind each table of the defaults' scores."""

from collections.abc import Iterable
from typing import NamedTuple

from suite.tasks import HELD_OUT, TASKS, TUNING

SEEDS = 0, 1, 2
CANTER, SB3, SB3_NORMALIZED = "canter", "sb3", "sb3+VecNormalize"

ON_POLICY_STEPS, DISCRETE_STEPS, CONTINUOUS_STEPS = 200_000, 100_000, 20_000
LONG_STEPS = 400_000


class Run(NamedTuple):
    algo: str
    task: str
    steps: int
    seed: int
    library: str = CANTER

    @property
    def key(self) -> str:
        return " ".join(map(str, (self.library, self.algo, self.task, self.steps, self.seed)))


def _main(algo: str, tasks: Iterable[str], library: str = CANTER) -> list[Run]:
    steps, kinds = MAIN[algo]
    fitting = (name for name in tasks if TASKS[name].kind in kinds)
    return [Run(algo, n, steps * TASKS[n].multiple, s, library) for n in fitting for s in SEEDS]


MAIN = {
    "ppo": (ON_POLICY_STEPS, ("discrete", "continuous")),
    "dqn": (DISCRETE_STEPS, ("discrete",)),
    "pqn": (ON_POLICY_STEPS, ("discrete",)),
    "rainbow": (DISCRETE_STEPS, ("discrete",)),
    **dict.fromkeys(("sac", "td3", "tqc", "d4pg"), (CONTINUOUS_STEPS, ("continuous",))),
    "ppo_lag": (ON_POLICY_STEPS, ("cost",)),
}
COMPARED = "ppo", "dqn", "sac", "td3"

_DISCRETE, _CONTINUOUS = ("cartpole", "pallets"), ("pendulum", "stockroom")
_COSTLY = "heat-pump", "reservoir"
_VALUE = "c51 qrdqn iqn fqf mdqn sql sqn bdq dqn_stdim dqfd r2d2 r2d2_gtrxl r2d3 ngu"
_TEAMS = "ippo mappo jrpo happo mat coma vdn qmix wqmix qtran collaq madqn"
# Short runs, which only have to show that an algorithm learns.
OTHERS = {
    f"{_VALUE} discrete_sac": (30_000, _DISCRETE),
    "a2c pg ppo_pg trpo ppg ppo_stdim gail": (100_000, _DISCRETE),
    "ppo_offpolicy ppg_offpolicy impala acer": (100_000, _DISCRETE),
    "ddpg td3_vae crossq sqil_sac": (10_000, _CONTINUOUS),
    "mbsac stevesac dreamer": (6000, _CONTINUOUS),
    "pdqn": (10_000, ("irrigation", "boilers")),
    "prompt_pg": (10_000, ("word-problems", "tickets")),
    "ppo_pid trpo_lag trpo_pid cpo focops": (ON_POLICY_STEPS, _COSTLY),
    "sac_lag sac_pid ddpg_lag td3_lag td3_pid": (CONTINUOUS_STEPS, _COSTLY),
    _TEAMS: (50_000, ("chillers", "calls")),
    "masac": (20_000, ("chillers", "calls-smooth")),
    "mappo_lag": (100_000, ("chillers-worn", "calls-agency")),
    "maddpg atoc": (20_000, ("chillers-smooth", "calls-smooth")),
    "discrete_cql": (3000, _DISCRETE),
    "bc vae_bc td3_bc iql crr bcq edac": (3000, _CONTINUOUS),
    "ibc cql dt pd": (1000, _CONTINUOUS),
    "bc_safe bcq_lag c_crr coptidice": (5000, _COSTLY),
}

TABLES: dict[str, list[Run]] = {
    "held-out": [run for algo in MAIN for run in _main(algo, HELD_OUT)],
    "peers": [
        r for a in COMPARED for peer in (SB3, SB3_NORMALIZED) for r in _main(a, HELD_OUT, peer)
    ],
    "tuning": [run for algo in MAIN for run in _main(algo, TUNING)],
    "others": [
        Run(algo, task, steps, seed)
        for algos, (steps, tasks) in OTHERS.items()
        for algo in algos.split()
        for task in tasks
        for seed in SEEDS
    ],
    "long": [
        Run(algo, "cartpole", LONG_STEPS, seed)
        for algo in f"dqn pqn rainbow {_VALUE}".split()
        for seed in range(5)
    ],
}
