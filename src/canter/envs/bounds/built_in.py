"""The built-in bounds rules, after De Cooman, Suykens and Ortseifen 2022.

Each takes a batch of raw observations, in NumPy or JAX. See docs/action-bounds.md.
"""

from canter.core.arrays import AnyArray, namespace
from canter.core.errors import BoundsError

FULL_TORQUE = 2.0
FORCED_TORQUE = 1.9
TOP_ZONE = 0.3  # of sin θ
SLOW = 0.3  # radians a second


def _columns(obs: AnyArray, size: int, task: str) -> list[AnyArray]:
    if getattr(obs, "ndim", 0) != 2 or obs.shape[1] != size:
        raise BoundsError(f"This bounds rule is for {task}, which observes {size} numbers.")
    return list(namespace(obs).asarray(obs, dtype=float).T)


def pendulum_stabilize(obs: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Near the top, brake hard when fast, and push back towards upright when slow."""
    xp = namespace(obs)
    cos, sin, speed = _columns(obs, 3, "Pendulum-v1")
    top = (cos > 0) & (xp.abs(sin) < TOP_ZONE)
    slow = top & (xp.abs(speed) <= SLOW)
    restoring = -FORCED_TORQUE * sin / TOP_ZONE
    lower = xp.where(top & (speed < -SLOW), FORCED_TORQUE, -FULL_TORQUE)
    upper = xp.where(top & (speed > SLOW), -FORCED_TORQUE, FULL_TORQUE)
    lower = xp.where(slow & (sin <= 0), restoring, lower)
    upper = xp.where(slow & (sin >= 0), restoring, upper)
    return lower[:, None], upper[:, None]


def pendulum_avoid(obs: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Push out of the right half, the harder the deeper in it or the faster towards it."""
    xp = namespace(obs)
    cos, sin, speed = _columns(obs, 3, "Pendulum-v1")

    def push(speed_inwards: AnyArray) -> AnyArray:
        return FORCED_TORQUE * xp.clip(xp.maximum(-sin / TOP_ZONE, speed_inwards / 3 - 1), -1, 1)

    restricted = sin < TOP_ZONE
    lower = xp.where(restricted & (cos > 0), push(-speed), -FULL_TORQUE)
    upper = xp.where(restricted & (cos <= 0), -push(speed), FULL_TORQUE)
    return lower[:, None], upper[:, None]


def lander_stabilize(obs: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Fire the main engine when falling fast, and a side engine when tilted and not recovering."""
    xp = namespace(obs)
    climb, tilt, spin = _columns(obs, 8, "LunarLanderContinuous-v3")[3:6]
    # The main engine fires above 0 and the side engines beyond ±0.5, hence the extra 0.01.
    main_lower = xp.where(climb < -0.2, 0.01, -1.0)
    side_lower = xp.where((tilt > 0.2) & (spin >= -0.12), 0.51, -1.0)
    side_upper = xp.where((tilt < -0.2) & (spin <= 0.12), -0.51, 1.0)
    return (
        xp.stack([main_lower, side_lower], axis=1),
        xp.stack([xp.ones_like(climb), side_upper], axis=1),
    )


RULES = {
    "pendulum-stabilize": pendulum_stabilize,
    "pendulum-avoid": pendulum_avoid,
    "lander-stabilize": lander_stabilize,
}
