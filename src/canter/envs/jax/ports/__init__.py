"""JAX ports of well-known environments: the same dynamics, limits and starts."""

import sys
from typing import Any

from gymnasium.envs.registration import EnvSpec

from canter.envs.jax.env import JaxEnv
from canter.envs.jax.ports.acrobot import Acrobot
from canter.envs.jax.ports.cartpole import CartPole
from canter.envs.jax.ports.mountain_car import MountainCar, MountainCarContinuous
from canter.envs.jax.ports.parking import Parking
from canter.envs.jax.ports.pendulum import Pendulum
from canter.envs.jax.ports.point_circle import PointCircle
from canter.envs.jax.ports.spread import Spread

PORTS: dict[str, type[JaxEnv]] = {
    "Acrobot-v1": Acrobot,
    "CartPole-v1": CartPole,
    "MountainCar-v0": MountainCar,
    "MountainCarContinuous-v0": MountainCarContinuous,
    "Parking-v0": Parking,
    "Pendulum-v1": Pendulum,
    "PointCircle-v0": PointCircle,
    "mpe/simple_spread-v4": Spread,
}


def port_of(entry: EnvSpec) -> JaxEnv | None:
    """Return the port of an id, or None if it has none or the user has registered something else
    there.
    """
    port = PORTS.get(entry.id)
    if port is None or entry.kwargs or entry.additional_wrappers:
        return None
    stock = str(entry.entry_point).startswith(("gymnasium.envs.classic_control", "canter.envs"))
    return port() if stock and entry.max_episode_steps == port.max_episode_steps else None


def pettingzoo_port_of(entry: Any) -> JaxEnv | None:
    """Do as `port_of` does, for an entry of PettingZoo's registry."""
    if entry.id not in PORTS or entry.kwargs or entry.max_cycles is not None:
        return None
    stock = sys.modules["mpe2.all_modules"].mpe_environments[entry.id.replace("-v", "_v")]
    return PORTS[entry.id]() if entry.entry_point is stock.parallel_env else None
