"""The rows of docs/results.md: what is trained, and the published figure."""

from dataclasses import dataclass, field
from typing import Any

from presets.point_circle import COST_LIMIT

CARTPOLE_REPLAY, PENDULUM_REPLAY = "d3rlpy/cartpole_v1.1.0.h5", "d3rlpy/pendulum_v1.1.0.h5"
CARTPOLE_EXPERT = "stable-baselines/expert_cartpole.npz"
PENDULUM_EXPERT = "stable-baselines/expert_pendulum.npz"
MIXED = "mixed"  # made by point_circle.py
WALKS = "walks"  # of Detour-v0's script
RECORDED = "recorded"  # episodes of ppo's tuned policy
PUBLIC = CARTPOLE_REPLAY, PENDULUM_REPLAY, CARTPOLE_EXPERT, PENDULUM_EXPERT


@dataclass(frozen=True)
class Scored:
    algo: str
    env: str
    published: str = ""
    bounds: str | None = None
    data: str | None = None
    cost_limit: float | None = None
    variant: str = ""  # what its `options` make of it
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    digits: int = 0
    race: bool = False  # note the first step count at which it meets `FINISH`
    asked: tuple[int, ...] = ()  # returns to try the policy with

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.algo, self.env, self.bounds, self.data, self.variant)))


ONLINE = [
    Scored("dqn", "Acrobot-v1", "−77 at 100k"),
    Scored("dqn", "CartPole-v1", "500 at 50k"),
    Scored("dqn", "LunarLander-v3", "154 at 100k (v2)"),
    Scored("dqn", "MountainCar-v0", "−101 at 120k"),
    Scored("qrdqn", "CartPole-v1", "500 at 50k"),
    Scored("ppo", "Acrobot-v1", "−74 at 1M"),
    Scored("ppo", "CartPole-v1", "500 at 100k"),
    Scored("ppo", "LunarLander-v3", "242 at 1M (v2)"),
    Scored("ppo", "LunarLanderContinuous-v3", "271 at 1M (v2)"),
    Scored("ppo", "MountainCar-v0", "−110 at 1M"),
    Scored("ppo", "MountainCarContinuous-v0", "88 at 20k"),
    Scored("ppo", "Pendulum-v1", "−172 at 100k"),
    Scored("trpo", "CartPole-v1", "500 at 100k"),
    Scored("trpo", "Pendulum-v1", "−175 at 100k"),
    Scored("discrete_sac", "CartPole-v1"),
    Scored("dreamer", "CartPole-v1"),
    Scored("sac", "LunarLanderContinuous-v3", "260 at 500k (v2)"),
    Scored("sac", "LunarLanderContinuous-v3", bounds="lander-stabilize"),
    Scored("sac", "MountainCarContinuous-v0", "95 at 50k"),
    Scored("sac", "Pendulum-v1", bounds="pendulum-stabilize"),
]

_VALUE = "c51 iqn fqf rainbow mdqn bdq sql sqn dqn_stdim dqfd pqn r2d2 r2d2_gtrxl r2d3 ngu"
VALUE_LEARNERS = [
    *(
        Scored(algo, env, data=RECORDED if algo in ("dqfd", "r2d3") else None)
        for algo in _VALUE.split()
        for env in ("CartPole-v1", "Acrobot-v1")
    ),
    Scored("bdq", "Pendulum-v1"),
]

_WITH_CRITIC = "a2c ppo_stdim ppg ppo_offpolicy ppg_offpolicy impala acer"
POLICY_GRADIENTS = [
    *(Scored(algo, "CartPole-v1") for algo in ("pg", "ppo_pg")),
    *(Scored(algo, "CartPole-v1") for algo in _WITH_CRITIC.split()),
]

FINISH, RACE_INTERVAL = -200, 250
_AS_TQC = {
    "steps": 8000,
    "n_envs": 1,
    "learning_rate": {"kind": "linear", "start": 3e-3, "end": 3e-4},
}
RACE = [
    Scored("sac", "Pendulum-v1", "−157 at 20k", race=True),
    Scored("sac", "Pendulum-v1", variant="`tqc`'s settings", options=_AS_TQC, race=True),
    *(Scored(algo, "Pendulum-v1", "−152 at 20k", race=True) for algo in ("ddpg", "td3")),
    *(
        Scored(algo, "Pendulum-v1", race=True)
        for algo in ("d4pg", "td3_vae", "tqc", "crossq", "mbsac", "stevesac", "dreamer")
    ),
]

_PASSES = {"multi_pass": True, "arguments": [[0], [1], []]}
HYBRID = [
    *(Scored(algo, "Parking-v0", digits=2) for algo in ("ppo", "ddpg", "pdqn")),
    Scored("pdqn", "Parking-v0", variant="`multi_pass`", options=_PASSES, digits=2),
]

IMITATORS = [Scored(a, "Pendulum-v1", data=PENDULUM_EXPERT) for a in ("sqil_sac", "gail")]
ASKED = Scored("dt", "CartPole-v0", data=CARTPOLE_REPLAY, asked=(25, 50, 100, 150, 200))
DETOUR = [Scored(algo, "Detour-v0", data=WALKS, digits=2) for algo in ("bc", "pd")]

PROMPTS = Scored("prompt_pg", "WordProblems-v0", digits=2)

OFFLINE = [
    Scored("bc", "CartPole-v1", data=CARTPOLE_EXPERT),
    Scored("discrete_cql", "CartPole-v0", data=CARTPOLE_REPLAY),
    *(Scored(a, "Pendulum-v1", data=PENDULUM_EXPERT) for a in ("bc", "vae_bc", "ibc")),
    *(
        Scored(algo, "Pendulum-v1", data=PENDULUM_REPLAY)
        for algo in ("td3_bc", "cql", "bcq", "edac", "iql", "crr", "dt")
    ),
]

_KEEPING = "ppo_lag", "ppo_pid", "trpo_lag", "cpo", "focops", "sac_lag", "td3_lag"
CIRCLING = [
    Scored("ppo", "PointCircle-v0"),
    Scored(
        "ppo", "PointCircle-v0", cost_limit=COST_LIMIT, variant="Saute", options={"saute": True}
    ),
    *(Scored(algo, "PointCircle-v0", cost_limit=COST_LIMIT) for algo in _KEEPING),
    *(
        Scored(algo, "PointCircle-v0", data=MIXED, cost_limit=COST_LIMIT)
        for algo in ("bc_safe", "bcq_lag", "c_crr", "coptidice")
    ),
]

SPREAD, SPEAKER_LISTENER = "mpe/simple_spread-v4", "mpe/simple_speaker_listener-v4"
_TEAMS = "ippo mappo jrpo happo mat coma vdn qmix wqmix qtran collaq madqn maddpg atoc"
TEAMS = [
    *(Scored(a, SPREAD) for a in _TEAMS.split()),
    Scored("mappo", SPEAKER_LISTENER),
]

VELOCITY = [
    Scored("ppo_lag", "SafetyHalfCheetahVelocity-v1", "2,946, cost 3.4, at 10M", cost_limit=25),
]

# CleanRL's mean, RL Baselines3 Zoo's one run and Tianshou's mean, all at a million steps.
ROBOTS = [
    Scored("ppo", "Hopper-v5", "2,383 ± 272; 2,410; 2,609 ± 701"),
    Scored("ppo", "HalfCheetah-v5", "1,443 ± 46; 5,819; 5,784 ± 1,244"),
    Scored("sac", "Hopper-v5", "2,310 ± 343; 2,326; 3,542 ± 52"),
    Scored("sac", "HalfCheetah-v5", "9,635 ± 1,424; 9,535; 12,139 ± 1,049"),
]

LONGEST_FIRST = [
    *ROBOTS,
    *VELOCITY,
    *TEAMS,
    *CIRCLING,
    *RACE,
    *OFFLINE,
    ASKED,
    *DETOUR,
    *IMITATORS,
    *VALUE_LEARNERS,
    *POLICY_GRADIENTS,
    *ONLINE,
    *HYBRID,
    PROMPTS,
]
