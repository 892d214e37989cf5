"""Holding a model in ONNX Runtime to `Policy.act`, on made-up episodes."""

from collections.abc import Callable, Iterator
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
from canter.policy.actor import Actor
from canter.policy.batched import BatchedPolicy
from canter.policy.onnx.agents import AgentPorts
from canter.policy.onnx.decision import DecisionFunction, Named

EPISODES, STEPS = 24, 8
TOLERANCE = 1e-4  # of an action's range
MOST_TIES = 1  # episodes in which rounding may tip a choice between near equals
MOST_DRAWS = 100  # of an observation that the bounds rule accepts
WIDEST_RANGE = 1e4  # of a space whose limits say where observations lie


Wrap = Callable[[BatchedPolicy], Any]  # makes a `Policy`


class Turn(NamedTuple):
    inputs: Named
    actions: Named  # of the agents that are present


def largest_error(model: bytes, decision: DecisionFunction, wrap: Wrap) -> float:
    """Return the largest error, as a share of an action's range.

    A model that differs from the policy is refused.
    """
    with jax.default_matmul_precision("highest"):  # a GPU's usual one is coarser than TOLERANCE
        episodes = list(_SyntheticEpisodes(decision, wrap).episodes())
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    ports, names = decision.inputs(), [output.name for output in session.get_outputs()]
    wanted = {port.name: port.shape for port in session.get_inputs()}
    feed = {"memory": np.zeros((EPISODES, wanted["memory"][1]), "f4")} if "memory" in wanted else {}
    errors, ranges = np.zeros(EPISODES), _ranges(decision)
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


def _ranges(decision: DecisionFunction) -> Named:
    def width(leaf: Any) -> Any:
        return (
            np.where(leaf.high > leaf.low, leaf.high - leaf.low, 1) if leaf.dtype.kind == "f" else 1
        )

    return {
        agent_ports.name("action", path): width(leaf)
        for agent_ports in decision.agents
        for path, leaf in leaves(agent_ports.spec.action_space)
    }


class _SyntheticEpisodes:
    """It plays a copy of the policy, so that the user's keeps its memory."""

    def __init__(self, decision: DecisionFunction, wrap: Wrap):
        self._decision, self._random = decision, np.random.default_rng(0)
        self._inputs: Named = {}
        self._ports = decision.inputs()
        policy = decision.policy
        actor = Actor(policy.algo, policy.spec, decision.rule(self._inputs), policy.weights)
        self._policy = wrap(BatchedPolicy(actor, policy.weights, policy.metadata))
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
        agents, inputs, random = self._decision.agents, self._inputs, self._random
        alive = random.random(len(agents)) < (0.8 if self._decision.team else 1)
        told = {"reward": random.normal(), "cost": random.uniform(0, 3 * self._limit / STEPS)}
        told = {name: float(np.float32(value)) for name, value in told.items()}
        inputs.update(told, alive=alive)
        shown = [self._show(index, agent_ports) for index, agent_ports in enumerate(agents)]
        present = [
            (agent_ports, own)
            for agent_ports, own, a in zip(agents, shown, alive, strict=True)
            if a
        ]
        obs, masks = (
            {agent_ports.agent: own[part] for agent_ports, own in present} for part in (0, 1)
        )
        answers: dict[Any, Any]
        if self._decision.team is None:
            answers = {None: self._policy.act(obs[None], mask=masks[None], **told)}
        else:
            answers = self._policy.act(obs, mask=masks, **told)
        actions: Named = {}
        for agent_ports, _ in present:
            actions |= agent_ports.by_name("action", answers[agent_ports.agent])
        return Turn(dict(inputs), actions)

    def _show(self, index: int, agent_ports: AgentPorts) -> tuple[Tree, np.ndarray | None]:
        """Draw an observation and a mask, and put them into the inputs with any bounds."""
        space, random = agent_ports.spec.observation_space, self._random
        parts = (
            self._draw(
                leaf,
                self._decision.statistics(index, path),
                self._ports[agent_ports.name("obs", path)].dtype,
            )
            for path, leaf in leaves(space)
        )
        obs, mask = assemble(space, parts), None
        if agent_ports.takes_a_mask or agent_ports.shows_its_mask:
            luck = [random.random(size) for size in agent_ports.spec.branches]
            mask = np.concatenate([x >= min(x.max(), 0.5) for x in luck])
            if not (agent_ports.shows_its_mask and isinstance(space[KEY], spaces.Dict)):  # type: ignore[index]
                mask = from_sorted(mask, agent_ports.spec.mask_order)
        if agent_ports.shows_its_mask and mask is not None:
            flags, found = iter(mask), leaves(space[KEY])  # type: ignore[index]
            rows = (
                np.fromiter(flags, x.dtype, int(np.prod(x.shape))).reshape(x.shape)
                for _, x in found
            )
            obs[KEY] = mask = assemble(space[KEY], rows)  # type: ignore[index]
        self._inputs.update(agent_ports.by_name("obs", obs) | {agent_ports.name("mask"): mask})
        if agent_ports in self._decision.given_bounds:
            low, high = ActionMap(agent_ports.spec.action_space).limits
            sides = np.sort(low + (high - low) * random.uniform(-0.2, 1.2, (2, len(low))), axis=0)
            sides = from_sorted(sides, agent_ports.spec.bounds_order)
            for name, side in zip(("lower", "upper"), sides, strict=True):
                self._inputs[agent_ports.name(name)] = side.astype(np.float32)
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
