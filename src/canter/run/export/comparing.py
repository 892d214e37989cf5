"""Holding a model in ONNX Runtime to `Policy.act`, on made-up episodes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np
import onnxruntime
from gymnasium import spaces

from canter.core.arrays import Tree
from canter.core.errors import BoundsError, ExportError
from canter.core.parts import from_sorted
from canter.core.spaces import assemble, choices, leaves
from canter.envs.actions import ActionMap
from canter.envs.masks import KEY
from canter.run.acting import Actor
from canter.run.export.decision import Decider, Named
from canter.run.export.players import Player
from canter.run.team_policy import policy_of

EPISODES, STEPS = 24, 8
TOLERANCE = 1e-4  # of an action's range
MOST_TIES = 1  # episodes in which rounding may tip a choice between near equals
MOST_DRAWS = 100  # of an observation that the bounds rule accepts
WIDEST_RANGE = 1e4  # of a space whose limits say where observations lie


class Turn(NamedTuple):
    inputs: Named
    actions: Named  # of the agents that are present


def largest_error(model: bytes, decider: Decider) -> float:
    """As a share of an action's range. A model that differs from the policy is refused."""
    with jax.default_matmul_precision("highest"):  # a GPU's usual one is coarser than TOLERANCE
        episodes = list(_Stage(decider).episodes())
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    ports, names = decider.inputs(), [output.name for output in session.get_outputs()]
    wanted = {port.name: port.shape for port in session.get_inputs()}
    feed = {"memory": np.zeros((EPISODES, wanted["memory"][1]), "f4")} if "memory" in wanted else {}
    errors, ranges = np.zeros(EPISODES), _ranges(decider)
    for turns in zip(*episodes, strict=True):
        for name in wanted.keys() - {"memory"}:
            feed[name] = np.array([turn.inputs[name] for turn in turns], ports[name].dtype)
        answers = dict(zip(names, session.run(None, feed), strict=True))
        feed |= {"memory": answers["next_memory"]} if "memory" in feed else {}
        for row, turn in enumerate(turns):
            for name, action in turn.actions.items():
                error = np.abs(answers[name][row] - action.astype(float)) / ranges[name]
                errors[row] = np.maximum(errors[row], error.max())
    agreeing = errors <= TOLERANCE
    if (~agreeing).sum() > MOST_TIES:
        raise ExportError(
            f"Nothing was written: in {(~agreeing).sum()} of {EPISODES} made-up episodes, ONNX "
            f"Runtime's actions differ from the policy's, by up to {errors.max():.3g} of their "
            "range."
        )
    return float(errors[agreeing].max())


def _ranges(decider: Decider) -> Named:
    def width(leaf: Any) -> Any:
        return (
            np.where(leaf.high > leaf.low, leaf.high - leaf.low, 1) if leaf.dtype.kind == "f" else 1
        )

    return {
        player.name("action", path): width(leaf)
        for player in decider.players
        for path, leaf in leaves(player.spec.action_space)
    }


class _Stage:
    """Plays a copy of the policy, so that the user's keeps its memory."""

    def __init__(self, decider: Decider):
        self._decider, self._random = decider, np.random.default_rng(0)
        self._inputs: Named = {}
        self._ports = decider.inputs()
        policy, actor = decider.policy, decider.policy._actor
        actor = Actor(actor.algo, actor.spec, decider.rule(self._inputs), policy._weights)
        self._policy = policy_of(actor, policy._weights, policy._origin)
        self._limit = actor.algo.cost_limit or 1.0

    def episodes(self) -> Iterator[list[Turn]]:
        for _ in range(EPISODES):
            self._policy.reset()
            yield [self._accepted_turn() for _ in range(STEPS)]

    def _accepted_turn(self) -> Turn:
        for _ in range(MOST_DRAWS - 1):
            with suppress(BoundsError):
                return self._turn()
        try:
            return self._turn()
        except BoundsError as error:
            raise ExportError(
                f"The model cannot be checked, as the rule refuses made-up observations. {error}"
            ) from error

    def _turn(self) -> Turn:
        players, inputs, random = self._decider.players, self._inputs, self._random
        alive = random.random(len(players)) < (0.8 if self._decider.team else 1)
        told = {"reward": random.normal(), "cost": random.uniform(0, 3 * self._limit / STEPS)}
        told = {name: float(np.float32(value)) for name, value in told.items()}
        inputs.update(told, alive=alive)
        shown = [self._show(index, player) for index, player in enumerate(players)]
        present = [(player, own) for player, own, a in zip(players, shown, alive, strict=True) if a]
        obs, masks = ({player.agent: own[part] for player, own in present} for part in (0, 1))
        answers: dict[Any, Any]
        if self._decider.team is None:
            answers = {None: self._policy.act(obs[None], mask=masks[None], **told)}  # type: ignore[arg-type]
        else:
            answers = self._policy.act(obs, mask=masks, **told)  # type: ignore[arg-type]
        actions: Named = {}
        for player, _ in present:
            actions |= player.by_name("action", answers[player.agent])
        return Turn(dict(inputs), actions)

    def _show(self, index: int, player: Player) -> tuple[Tree, np.ndarray | None]:
        """An observation and a mask, which also go into the inputs, with any bounds."""
        space, random = player.spec.observation_space, self._random
        parts = (
            self._draw(
                leaf,
                self._decider.statistics(index, path),
                self._ports[player.name("obs", path)].dtype,
            )
            for path, leaf in leaves(space)
        )
        obs, mask = assemble(space, parts), None
        if player.takes_a_mask or player.shows_its_mask:
            luck = [random.random(size) for size in player.spec.branches]
            mask = np.concatenate([x >= min(x.max(), 0.5) for x in luck])
            if not (player.shows_its_mask and isinstance(space[KEY], spaces.Dict)):  # type: ignore[index]
                mask = from_sorted(mask, player.spec.mask_order)
        if player.shows_its_mask and mask is not None:
            flags, found = iter(mask), leaves(space[KEY])  # type: ignore[index]
            rows = (
                np.fromiter(flags, x.dtype, int(np.prod(x.shape))).reshape(x.shape)
                for _, x in found
            )
            obs[KEY] = mask = assemble(space[KEY], rows)  # type: ignore[index]
        self._inputs.update(player.by_name("obs", obs) | {player.name("mask"): mask})
        if player in self._decider.given_bounds:
            low, high = ActionMap(player.spec.action_space).limits
            sides = np.sort(low + (high - low) * random.uniform(-0.2, 1.2, (2, len(low))), axis=0)
            sides = from_sorted(sides, player.spec.bounds_order)
            for name, side in zip(("lower", "upper"), sides, strict=True):
                self._inputs[player.name(name)] = side.astype(np.float32)
        return obs, mask

    def _draw(self, leaf: Any, seen: tuple[Any, Any] | None, dtype: str) -> np.ndarray:
        if not isinstance(leaf, spaces.Box):
            counts, starts = choices(leaf)
            return (starts + self._random.integers(counts)).reshape(leaf.shape).astype(leaf.dtype)
        low, high = leaf.low.astype(float), leaf.high.astype(float)
        mean, deviation = seen or (0, 1)
        x = self._random.normal(mean, deviation, leaf.shape)
        if seen is None:
            near = high < low + WIDEST_RANGE
            anywhere = self._random.uniform(np.where(near, low, 0), np.where(near, high, 0))
            x = np.where(near, anywhere, x)
        x = np.clip(x if leaf.dtype.kind == "f" else np.round(x), low, high)
        return np.asarray(x).astype(dtype).astype(leaf.dtype)
