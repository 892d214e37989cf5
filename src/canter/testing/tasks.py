"""Small Python environments with known answers. Workers import this, so it has no JAX."""

import os
import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ACTIONS: dict[str, Any] = {
    "discrete": spaces.Discrete(4, start=-1),
    "multi_discrete": spaces.MultiDiscrete([3, 2], start=[1, 0]),
    "multi_binary": spaces.MultiBinary(2),
    "continuous": spaces.Box(np.array([-1, 10], "f4"), np.array([3, 10.5], "f4")),
    "picks": spaces.MultiDiscrete([4, 4], start=[-1, -1]),
}
ACTIONS["hybrid"] = spaces.Dict(amount=ACTIONS["continuous"], choice=ACTIONS["discrete"])

# A task with "picks" shows its observation as a problem, beside four fixed candidates.
# A picker scores likeness, so the choices that `Follow` pays for lie on the observation's side.
CANDIDATES = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]], np.float32)
OFFER = spaces.Dict(problem=spaces.Box(-9, 9, (2,)), candidates=spaces.Box(-1, 1, (4, 2)))


def part_of(action: Any, name: str) -> Any:
    """Return a part of a hybrid action, or of its space. Any other is its own only part."""
    return action[name] if isinstance(action, dict | spaces.Dict) else action


class Task(gym.Env):
    """It shows noise, pays nothing and is cut after five steps. It refuses any illegal action.

    A step costs twice the size of its reward.
    """

    observation_space: Any = spaces.Box(-1, 1, (2,))
    action_space: Any

    def __init__(self, actions: Any = "discrete") -> None:
        self.action_space = ACTIONS[actions] if isinstance(actions, str) else actions
        self.picks = actions == "picks"
        if self.picks:
            self.observation_space = OFFER

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        self.start()
        self.obs = self.show()
        return self.offered(), self.info()

    def step(self, action: Any) -> Any:
        assert self.action_space.contains(action), action
        self.t += 1
        reward, terminated, truncated = self.move(action)
        self.obs = self.show()
        info = {"cost": 2 * abs(reward)} | self.info()
        return self.offered(), reward, terminated, truncated, info

    def offered(self) -> Any:
        return {"problem": self.obs, "candidates": CANDIDATES.copy()} if self.picks else self.obs

    def start(self) -> None:
        pass

    def move(self, action: Any) -> tuple[float, bool, bool]:
        return 0.0, False, self.t == 5

    def show(self) -> Any:
        return self.np_random.uniform(-1, 1, 2).astype(np.float32)

    def info(self) -> dict[str, Any]:
        return {}


START, LOOP, EXIT, BOTH = range(4)
ENDING_VALUES = {START: 9, LOOP: 10, EXIT: 1, BOTH: 1}  # with a gamma of 0.9


class Endings(Task):
    """START leads to LOOP, which pays 1 until the time limit. EXIT and BOTH pay 1 and end.

    BOTH sets both flags. They too show LOOP last, so bootstrapping there would add 9.
    """

    observation_space = spaces.Discrete(4)

    def start(self) -> None:
        self.place = int(self.np_random.choice([START, EXIT, BOTH]))

    def move(self, action: Any) -> tuple[float, bool, bool]:
        left, self.place = self.place, LOOP
        return float(left != START), left in (EXIT, BOTH), left == BOTH or self.t == 4

    def show(self) -> Any:
        return self.place


class Masked(Task):
    """One or two choices of each part are legal, and the observation does not tell which."""

    def __init__(self, actions: Any = "discrete", where: str = "info") -> None:
        super().__init__(actions)
        space, self.where = part_of(self.action_space, "choice"), where
        self.sizes = [2] * space.n if actions == "multi_binary" else np.ravel(_counts(space))
        self.starts = np.ravel(getattr(space, "start", [0, 0]))
        if where == "obs":
            mask_space = spaces.MultiBinary(int(sum(self.sizes)))
            self.observation_space = spaces.Dict(x=Task.observation_space, action_mask=mask_space)
        if where == "method":
            self.action_masks = lambda: np.concatenate(self.parts).astype(bool)

    def move(self, action: Any) -> tuple[float, bool, bool]:
        picked = np.ravel(part_of(action, "choice")) - self.starts
        assert all(part[i] for part, i in zip(self.parts, picked, strict=True)), "masked out"
        return float(picked[0]), self.t == 4, False

    def show(self) -> Any:
        draw = self.np_random.integers
        self.parts = [np.isin(range(n), draw(n, size=2)).astype(np.int8) for n in self.sizes]
        if self.t == 4:  # an empty mask is harmless at an ending
            self.parts = [0 * part for part in self.parts]
        x = super().show()
        return {"x": x, "action_mask": np.concatenate(self.parts)} if self.where == "obs" else x

    def info(self) -> dict[str, Any]:
        mask = self.parts[0] if len(self.parts) == 1 else tuple(self.parts)
        return {"action_mask": mask} if self.where == "info" else {}


def _counts(space: Any) -> Any:
    return space.n if isinstance(space, spaces.Discrete) else space.nvec


def numpy_rule(obs: Any) -> Any:
    """This is plain NumPy, which JAX cannot trace.

    One side is open, and one interval is a point.
    """
    lower, upper = np.full((len(obs), 2), -np.inf), np.full((len(obs), 2), np.inf)
    lower[:, 0] = obs[:, 0].astype(float) + 0.1
    upper[obs[:, 1] > 0, 0] = 1.2
    lower[obs[:, 1] < -0.5, 1] = upper[obs[:, 1] < -0.5, 1] = 10.25
    obs[:] = 0  # must not reach the agent or the environment
    return lower, upper


class Bounded(Task):
    """It pays for going past `numpy_rule`, and refuses any action that does."""

    def __init__(self, actions: Any = "continuous") -> None:
        super().__init__(actions)

    def move(self, action: Any) -> tuple[float, bool, bool]:
        action = part_of(action, "amount")
        lower, upper = numpy_rule(self.obs[None].copy())
        assert ((lower <= action) & (action <= upper)).all(), "out of bounds"
        return -float(action[0]), False, self.t == 5


class Everything(Task):
    """It shows every kind of space at once."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (3, 10, 12), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary((2, 2))]),
        dice=spaces.MultiDiscrete(np.array([[2, 3]])),
        scalar=spaces.Box(-np.inf, np.inf, (), np.float64),
        grid=spaces.Box(-5, 5, (2, 3), np.int64),
    )

    def __init__(self, actions: Any = "discrete", images: bool = True) -> None:
        super().__init__(actions)
        parts = self.observation_space.items()
        self.observation_space = spaces.Dict({k: v for k, v in parts if images or k != "image"})

    def show(self) -> Any:
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        return self.observation_space.sample()


class Restricted(Task):
    """It has `Masked`'s masks and `Bounded`'s bounds, whichever its actions can have.

    With `every_space` it shows all that `Everything` does, beside its own "seen" and a "secret".
    """

    def __init__(self, actions: str, every_space: bool = False, images: bool = True) -> None:
        super().__init__(actions)
        self.masked = None if actions == "continuous" else Masked(actions)
        self.bounded = Bounded(actions) if actions in ("continuous", "hybrid") else None
        self.others = Everything(images=images) if every_space else None
        if self.others is not None:
            both = *self.others.observation_space.items(), *Secret.observation_space.items()
            self.observation_space = spaces.Dict(dict(both))

    def rule(self, obs: Any) -> Any:
        return numpy_rule(obs if self.others is None else obs["seen"])

    def no_rule(self, obs: Any) -> Any:
        return tuple(np.full_like(self.rule(obs)[0], side) for side in (-np.inf, np.inf))

    def move(self, action: Any) -> tuple[float, bool, bool]:
        parts = (part for part in (self.masked, self.bounded) if part is not None)
        return (
            sum(part.move(action)[0] for part in parts),
            self.t == 4 and bool(self.masked),
            self.t == 5,
        )

    def show(self) -> Any:
        seen = super().show()
        for part in (self.masked, self.bounded, self.others):
            if part is not None:
                part.np_random, part.t = self.np_random, self.t
                part.obs = part.show() if part is not self.bounded else seen
        if self.others is None:
            return seen
        return self.others.obs | {"seen": seen, "secret": super().show()[:1]}

    def info(self) -> dict[str, Any]:
        return {} if self.masked is None else self.masked.info()


class Secret(Task):
    """It pays what its observation's key "secret" holds."""

    observation_space = spaces.Dict(seen=Task.observation_space, secret=spaces.Box(-1, 1, (1,)))

    def move(self, action: Any) -> tuple[float, bool, bool]:
        return float(self.obs["secret"][0]), True, False

    def show(self) -> Any:
        return {"seen": super().show(), "secret": super().show()[:1]}


class Follow(Task):
    """It pays 1 when the first part of the action is on the same side as the observation."""

    def __init__(self, actions: Any = "discrete", centre: float = 0.0, spread: float = 1.0) -> None:
        super().__init__(actions)
        self.centre, self.spread = centre, spread
        if not self.picks:
            self.observation_space = spaces.Box(centre - spread, centre + spread, (2,))

    def move(self, action: Any) -> tuple[float, bool, bool]:
        box = isinstance(part_of(self.action_space, "amount"), spaces.Box)
        high = np.ravel(part_of(action, "amount"))[0] > (1 if box else 0.5)
        if isinstance(action, dict) and high != (action["choice"] > 0):  # both must be
            return 0.0, self.t == 10, False
        return float(high == (self.obs[0] > self.centre)), self.t == 10, False

    def show(self) -> Any:
        return (self.centre + self.spread * super().show()).astype(np.float32)

    def info(self) -> dict[str, Any]:
        return {"cost": 0.1}


class Measured(Task):
    """It pays and costs by the action, and gives its two features, reward and cost in any units."""

    def __init__(self, actions: Any = "discrete", units: tuple[float, ...] = (1, 1, 1, 1)) -> None:
        super().__init__(actions)
        self.of_features, (self.of_reward, self.of_cost) = np.array(units[:2]), units[2:]
        if not self.picks:
            self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def move(self, action: Any) -> tuple[float, bool, bool]:
        amount = float(np.ravel(part_of(action, "amount"))[0])
        self.spent = abs(amount) * self.of_cost
        return (1 + amount * self.noise[0]) * self.of_reward, self.noise[1] > 0.8, self.t == 5

    def show(self) -> Any:
        self.noise = super().show()
        return self.noise if self.picks else (self.noise + np.array([3, -50])) * self.of_features

    def info(self) -> dict[str, Any]:
        return {"cost": self.spent} if self.t else {}


class Faulty(Task):
    """It goes wrong at its `at`-th step. With `copy`, only if its seed leaves that remainder."""

    def __init__(
        self,
        fault: str,
        at: int = 50,
        actions: Any = "discrete",
        copy: int | None = None,
        of: int = 1,
    ) -> None:
        super().__init__(actions)
        self.fault, self.left, self.copy, self.of = fault, at, copy, of

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None and self.copy is not None and seed % self.of != self.copy:
            self.left = -1
        return super().reset(seed=seed)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = super().step(action)
        self.left -= 1
        if self.left:
            return obs, reward, terminated, truncated, info
        if self.fault == "exit":
            os._exit(7)
        if self.fault == "hang":
            time.sleep(3600)
        if self.fault == "raise":
            raise RuntimeError("the simulator fell over")
        obs = obs * np.nan if self.fault == "observation" else obs
        reward = np.nan if self.fault == "reward" else reward
        return obs, reward, True, False, {"cost": np.inf} if self.fault == "cost" else info
