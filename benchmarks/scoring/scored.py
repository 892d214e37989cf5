"""The rows of docs/results.md: what is trained, and the published figure."""

from dataclasses import dataclass, field
from typing import Any

from scoring.point_circle import COST_LIMIT

CARTPOLE_REPLAY, PENDULUM_REPLAY = "d3rlpy/cartpole_v1.1.0.h5", "d3rlpy/pendulum_v1.1.0.h5"
CARTPOLE_EXPERT = "stable-baselines/expert_cartpole.npz"
PENDULUM_EXPERT = "stable-baselines/expert_pendulum.npz"
MIXED = "mixed"  # made by point_circle.py
WALKS = "walks"  # of Detour-v0's script
PUBLIC = CARTPOLE_REPLAY, PENDULUM_REPLAY, CARTPOLE_EXPERT, PENDULUM_EXPERT


@dataclass(frozen=True)
class Scored:
    algo: str
    env: str
    published: str = ""
    steps: int | None = None  # at the defaults; None is for the tuned preset
    bounds: str | None = None
    data: str | None = None
    cost_limit: float | None = None
    variant: str = ""  # what its `options` make of it
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    digits: int = 0
    asked: tuple[int, ...] = ()  # returns to try the policy with

    @property
    def name(self) -> str:
        parts = self.algo, self.env, self.bounds, self.data, self.variant
        return " ".join(filter(None, (*parts, "defaults" if self.steps else None)))


ONLINE = [
    Scored("dqn", "Acrobot-v1", "−77 at 100k", 300_000),
    Scored("dqn", "LunarLander-v3", "154 at 100k (v2)"),
    Scored("dqn", "MountainCar-v0", "−101 at 120k", 400_000),
    Scored("ngu", "Acrobot-v1"),
    Scored("ppo", "Acrobot-v1", "−74 at 1M", 600_000),
    Scored("ppo", "CartPole-v1", "500 at 100k", 100_000),
    Scored("ppo", "LunarLander-v3", "242 at 1M (v2)"),
    Scored("ppo", "LunarLanderContinuous-v3", "271 at 1M (v2)"),
    Scored("ppo", "MountainCar-v0", "−110 at 1M", 1_000_000),
    Scored("ppo", "MountainCarContinuous-v0", "88 at 20k"),
    Scored("ppo", "Pendulum-v1", "−172 at 100k", 500_000),
    Scored("trpo", "Pendulum-v1", "−175 at 100k", 400_000),
    Scored("dreamer", "CartPole-v1"),
    Scored("sac", "LunarLanderContinuous-v3", "260 at 500k (v2)"),
    Scored("sac", "LunarLanderContinuous-v3", bounds="lander-stabilize"),
    Scored("sac", "MountainCarContinuous-v0", "95 at 50k"),
    Scored("sac", "Pendulum-v1", "−157 at 20k"),
    Scored("sac", "Pendulum-v1", bounds="pendulum-stabilize"),
    Scored("td3", "Pendulum-v1", "−152 at 20k", 20_000),
    Scored("tqc", "Pendulum-v1", steps=8000),
    Scored("d4pg", "Pendulum-v1", steps=15_000),
]

_PASSES = {"multi_pass": True, "arguments": [[0], [1], []]}
HYBRID = [
    Scored("ppo", "Parking-v0", steps=300_000, digits=2),
    Scored("ddpg", "Parking-v0", digits=2),
    Scored("pdqn", "Parking-v0", steps=40_000, digits=2),
    Scored("pdqn", "Parking-v0", steps=40_000, variant="`multi_pass`", options=_PASSES, digits=2),
]

IMITATORS = [
    Scored("sqil_sac", "Pendulum-v1", steps=6000, data=PENDULUM_EXPERT),
    Scored("sqil_sac", "Pendulum-v1", data=PENDULUM_EXPERT),
    Scored("gail", "Pendulum-v1", data=PENDULUM_EXPERT),
]
ASKED = Scored("dt", "CartPole-v0", data=CARTPOLE_REPLAY, asked=(25, 50, 100, 150, 200))
DETOUR = [
    Scored(algo, "Detour-v0", steps=steps, data=WALKS, digits=2)
    for algo, steps in [("bc", 10_000), ("pd", 3000)]
]

PROMPTS = [Scored("prompt_pg", "WordProblems-v0", steps=n, digits=2) for n in (10_000, None)]

OFFLINE = [
    Scored("bc", "CartPole-v1", steps=10_000, data=CARTPOLE_EXPERT),
    Scored("discrete_cql", "CartPole-v0", steps=10_000, data=CARTPOLE_REPLAY),
    Scored("discrete_cql", "CartPole-v0", data=CARTPOLE_REPLAY),
    *(Scored(a, "Pendulum-v1", steps=5000, data=PENDULUM_EXPERT) for a in ("bc", "vae_bc", "ibc")),
    *(
        Scored(algo, "Pendulum-v1", steps=5000, data=PENDULUM_REPLAY)
        for algo in ("td3_bc", "bcq", "edac", "iql", "crr")
    ),
    *(Scored(algo, "Pendulum-v1", data=PENDULUM_REPLAY) for algo in ("cql", "dt")),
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
    *OFFLINE,
    ASKED,
    *DETOUR,
    *IMITATORS,
    *ONLINE,
    *HYBRID,
    *PROMPTS,
]
