"""Environments in worker processes, each of which steps its share of the envs."""

import pickle
import tempfile
import traceback
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canter.core.arrays import Tree, map_arrays
from canter.core.errors import CanterError, EnvError, summary
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.pettingzoo.sync import sync_vec_env
from canter.envs.shared_step import Layout, SharedStep
from canter.envs.vec_env import Outcome, VecEnv, seed_global_generators
from canter.system.files import writing
from canter.system.processes import Child, ChildDiedError, Parent, pickled
from canter.system.signals import handling

SECONDS_AWAKE = 0.001  # waking a worker can take as long as its step
SECONDS_TO_START = 120  # beyond the timeout, for a worker's imports


class EnvRecipe(NamedTuple):
    """This is all that another process needs to make copies of an environment."""

    make: Callable[[], Any]
    spec: Spec
    time_limit: int | None
    timeout: float | None  # seconds, for each answer of a worker

    def vec_env(self, env_indices: range, workers: int = 0) -> VecEnv:
        if workers:
            return SubprocVecEnv(self, env_indices, workers)
        envs = [self.make() for _ in env_indices]
        return sync_vec_env(envs, self.spec, self.time_limit, first_number=env_indices.start)


def shares(size: int, parts: int) -> list[slice]:
    """Split into shares that are as equal as they can be, with none empty."""
    edges = np.linspace(0, size, min(parts, size) + 1).round().astype(int).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


class SubprocVecEnv(VecEnv):
    """A step travels in shared memory. The pipes say only that it is there."""

    def __init__(self, recipe: EnvRecipe, env_indices: range, workers: int):
        self.size, self._agent_axis = len(env_indices), recipe.spec.agent_axis
        self._shares, self._timeout = shares(self.size, workers), recipe.timeout
        self._shared: SharedStep | None = None
        sent = pickled(recipe, "The environment")
        self._workers: list[Child] = []
        try:
            self._workers.extend(Child(serve) for _ in self._shares)
            self._ask(lambda share: ("start", sent, env_indices[share]), SECONDS_TO_START)
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int) -> Obs:
        parts = self._ask(lambda share: ("reset", seed + share.start))
        if len({part.mask is None for part in parts}) > 1:
            raise EnvError("Some copies of the environment give an action mask, and others none.")
        self._first_obs = Obs(*map_arrays(lambda *rows: np.concatenate(rows), *parts))
        return self._first_obs

    def step(self, actions: Tree, playing: np.ndarray | None = None) -> Outcome:
        shared = self._shared or self._share_memory(actions)
        shared.write_actions(actions)
        costs, restarts = zip(*self._ask(lambda share: ("step",)), strict=True)
        return shared.read_outcome(with_cost=any(costs), restarted=any(restarts))

    def close(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        for worker in self._workers:
            worker.close()

    def _share_memory(self, actions: Tree) -> SharedStep:
        """The file is removed once all have mapped it, so that a kill leaves nothing behind."""
        layout = Layout(actions, self._first_obs, self._agent_axis)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder, "step")
            with writing(path):
                path.write_bytes(bytes(layout.size))
            self._ask(lambda share: ("share", path, layout, share))
            self._shared = SharedStep(path, layout, slice(None))
        return self._shared

    def _ask(self, request: Callable[[slice], tuple], more_seconds: float = 0) -> list[Any]:
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(request(share))
        timeout = self._timeout and self._timeout + more_seconds
        return [self._reply(number, timeout) for number in range(len(self._workers))]

    def _reply(self, number: int, timeout: float | None) -> Any:
        try:
            reply = self._workers[number].receive(timeout)
        except ChildDiedError as death:
            raise EnvError(f"Worker {number} {death}.") from None
        if isinstance(reply, CanterError):
            raise type(reply)(f"Worker {number}: {reply}")
        return reply


class _Worker:
    """Its methods are the requests."""

    vec_env: VecEnv | None = None

    def start(self, recipe: bytes, env_indices: range) -> None:
        self.vec_env = pickle.loads(recipe).vec_env(env_indices)

    def reset(self, seed: int) -> Obs:
        assert self.vec_env is not None
        seed_global_generators(seed)
        return self.vec_env.reset(seed)

    def share(self, path: Path, layout: Layout, env_indices: slice) -> None:
        self._shared = SharedStep(path, layout, env_indices)

    def step(self) -> tuple[bool, bool]:
        assert self.vec_env is not None
        outcome = self.vec_env.step(self._shared.read_actions())
        self._shared.write_outcome(outcome)
        return outcome.cost is not None, outcome.obs is not outcome.next_obs


def serve() -> None:
    """This is a worker's life. It ends when its parent closes the pipes, or dies."""
    parent, worker = Parent(), _Worker()
    parent.guard_against_hanging()
    # The parent still has to save. Unlike ignoring a signal, a handler is not inherited.
    with handling(lambda number, frame: None):
        for command, *arguments in iter(parent.receive, None):
            try:
                reply = getattr(worker, command)(*arguments)
            except Exception as error:
                reply = portable(error)
            parent.send(reply)
            parent.linger(SECONDS_AWAKE)
        if worker.vec_env is not None:
            worker.vec_env.close()


def portable(error: Exception) -> CanterError:
    """Another process cannot see this one's stack, so the message carries it."""
    if not isinstance(error, CanterError):
        trace = "".join(traceback.format_exception(error))
        return EnvError(f"Making the environment raised {summary(error)}\n{trace}")
    if error.__cause__ is None or isinstance(error.__cause__, CanterError):
        return error
    return type(error)(f"{error}\n{''.join(traceback.format_exception(error.__cause__))}")
