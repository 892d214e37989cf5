"""The speed workloads, and how a steady rate is read from a run. Shared with the peers' venv."""

from dataclasses import dataclass, field
from typing import Any

# The first fifth of a run holds start-up, compilation and replay warm-up.
STEADY_FROM = 0.2
SCORE_EPISODES = 20
SCORE_SEED = 10_000


@dataclass(frozen=True)
class Workload:
    algo: str
    env: str
    steps: int
    options: dict[str, Any]
    ways: tuple[str, ...]  # to run it, out of `WAYS`
    beside_rejax: bool = False


WAYS: dict[str, dict[str, Any]] = {
    "compiled": {"backend": "compiled"},
    "host": {"backend": "host"},
    "workers": {"backend": "host", "workers": 2},
    "envpool": {"backend": "envpool"},
}

WORKLOADS = {
    "ppo-cartpole": Workload(
        "ppo",
        "CartPole-v1",
        500_000,
        {
            "n_envs": 8,
            "n_steps": 128,
            "batch_size": 256,
            "n_epochs": 4,
            "learning_rate": 1e-3,
            "net_arch": [64, 64],
        },
        (
            "compiled",
            "host",
        ),
        beside_rejax=True,
    ),
    "dqn-cartpole": Workload(
        "dqn",
        "CartPole-v1",
        100_000,
        {
            "n_envs": 1,
            "batch_size": 64,
            "train_freq": 4,
            "gradient_steps": 1,
            "learning_starts": 1000,
            "buffer_size": 100_000,
            "learning_rate": 1e-3,
            "target_update_interval": 500,
            "net_arch": [64, 64],
        },
        (
            "compiled",
            "host",
        ),
    ),
    "sac-pendulum": Workload(
        "sac",
        "Pendulum-v1",
        10_000,
        {
            "n_envs": 1,
            "batch_size": 256,
            "train_freq": 1,
            "gradient_steps": 1,
            "learning_starts": 100,
            "learning_rate": 1e-3,
            "net_arch": [256, 256],
        },
        ("compiled",),
    ),
    "ppo-hopper": Workload(
        "ppo",
        "Hopper-v5",
        200_000,
        {
            "n_envs": 8,
            "n_steps": 256,
            "batch_size": 64,
            "n_epochs": 10,
            "learning_rate": 3e-4,
            "net_arch": [64, 64],
        },
        (
            "host",
            "workers",
            "envpool",
        ),
    ),
}


@dataclass(frozen=True)
class Goal:
    algo: str
    env: str
    score: float
    every: int  # steps between evaluations
    zoo: dict[str, Any]  # RL Baselines3 Zoo's settings; "lin_" falls to zero over the run
    caches: tuple[str, ...]  # the states of the compilation cache that are timed
    canter: dict[str, Any] = field(default_factory=dict)  # tuned settings, where it has no preset


GOALS = {
    "ppo-cartpole": Goal(
        "ppo",
        "CartPole-v1",
        475,
        1000,
        {
            "steps": 100_000,
            "n_envs": 8,
            "n_steps": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "n_epochs": 20,
            "learning_rate": "lin_0.001",
            "clip_range": "lin_0.2",
        },
        (
            "cold",
            "warm",
        ),
        {
            "steps": 150_000,
            "n_envs": 16,
            "n_steps": 64,
            "batch_size": 256,
            "learning_rate": {"kind": "linear", "start": 1.5e-3, "end": 0},
            "clip_range": {"kind": "linear", "start": 0.2, "end": 0},
        },
    ),
    "sac-pendulum": Goal(
        "sac",
        "Pendulum-v1",
        -200,
        1000,
        {"steps": 20_000, "n_envs": 1, "learning_rate": 1e-3},
        ("cold",),
    ),
    "ppo-lunarlander": Goal(
        "ppo",
        "LunarLander-v3",
        200,
        10_000,
        {
            "steps": 1_000_000,
            "n_envs": 16,
            "n_steps": 1024,
            "batch_size": 64,
            "gae_lambda": 0.98,
            "gamma": 0.999,
            "n_epochs": 4,
            "ent_coef": 0.01,
        },
        ("cold",),
    ),
}


@dataclass(frozen=True)
class OfflineWorkload:
    algo: str
    net_arch: tuple[int, ...]
    steps: int


OFFLINE_WORKLOADS = {
    "td3_bc-256": OfflineWorkload("td3_bc", (256, 256), 2000),
    "cql-256": OfflineWorkload("cql", (256, 256), 160),
    "td3_bc-64": OfflineWorkload("td3_bc", (64, 64), 4000),
    "cql-64": OfflineWorkload("cql", (64, 64), 600),
}


def steady_rate(marks: list[tuple[int, float]]) -> float:
    """Steps a second, from (steps, time) marks that each fall between two iterations."""
    last_steps, last_time = marks[-1]
    first_steps, first_time = next(m for m in marks if m[0] >= STEADY_FROM * last_steps)
    return (last_steps - first_steps) / (last_time - first_time)
