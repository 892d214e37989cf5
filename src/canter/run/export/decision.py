"""One call of `Policy.act`, as a pure function of named arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from canter.core.agent import bounds_map_of, critic_only_keys
from canter.core.experience import Obs
from canter.core.origins import is_blurred
from canter.core.spaces import leaves, pick
from canter.core.team import TeamSpec
from canter.envs.team_actions import AnyRule, TeamRule, action_map, bounds_rule
from canter.run.acting import Mind, acting_key, decide, with_some_state
from canter.run.export.graph import CENTRED
from canter.run.export.players import Player
from canter.run.export.result import Port
from canter.run.policy import Policy

Named = dict[str, Any]


class Decider:
    """If `bounds_given`, inputs take the place of the policy's rule."""

    def __init__(self, policy: Policy, *, bounds_given: bool):
        self.policy, self._actor, spec = policy, policy._actor, policy._actor.spec
        self.team = spec if isinstance(spec, TeamSpec) else None
        members: dict[Any, Any] = {None: spec} if self.team is None else self.team.members
        self.players = [Player(own, agent, spec.masked) for agent, own in members.items()]
        rule = self._actor.rule
        ruled = rule.agents if isinstance(rule, TeamRule) else [None]
        self.given_bounds = [p for p in self.players if bounds_given and p.agent in ruled]
        self.origins = {
            player.name("obs", path): spec.origins[key]
            for index, player in enumerate(self.players)
            for path, _ in leaves(player.spec.observation_space)
            if (key := ("value", *self._shared_path(index, path))) in spec.origins
        }
        self._mind = self._actor.new_mind(1)
        # What it carries from step to step. An action need not depend on all of it.
        self.carried, self._structure = jax.tree.flatten(self._mind._replace(fresh=None))  # type: ignore[arg-type]

    def inputs(self) -> dict[str, Port]:
        ports: dict[str, Port] = {}
        for index, player in enumerate(self.players):
            ports |= player.inputs(with_bounds=player in self.given_bounds)
            for path, leaf in leaves(player.spec.observation_space):
                name, seen = player.name("obs", path), self.statistics(index, path)
                if name in self.origins and seen and is_blurred(*seen):
                    ports[name] = Port(leaf.shape, leaf.dtype.name)
        if self.team is not None:
            ports["alive"] = Port(self.team.agent_axis, "bool")
        sums = {"reward": self._mind.earned, "cost": self._mind.spent}
        ports |= {name: Port((), "float32") for name, total in sums.items() if total is not None}
        unseen = self.for_critics()
        return dict(sorted(ports.items(), key=lambda pair: pair[0] in unseen))

    def statistics(self, index: int, path: tuple) -> tuple[Any, Any] | None:
        """The mean and deviation of one part of a player's observation, if training kept them."""
        shared = self._shared_path(index, path)
        moments = pick(self.policy._weights.normalizer.obs, shared)
        if moments is None:
            return None
        row = ... if shared == path else index
        origin = self._actor.spec.origins.get(("value", *shared), 0)
        return np.asarray(moments.mean, float)[row] + origin, np.sqrt(moments.variance)[row]

    def _shared_path(self, index: int, path: tuple) -> tuple:
        kinds = None if self.team is None else self.team.kinds
        return path if kinds is None else (kinds[index], *path)

    def outputs(self) -> dict[str, Port]:
        return {name: port for player in self.players for name, port in player.outputs().items()}

    def for_critics(self) -> set[str]:
        keys, player = critic_only_keys(self._actor.algo), self.players[0]
        paths = (path for path, _ in leaves(player.spec.observation_space))
        return {player.name("obs", path) for path in paths if path and path[0] in keys}

    def rule(self, given: Named) -> AnyRule | None:
        """Its bounds are those that `given` holds when it is called."""
        if not self.given_bounds:
            return self._actor.rule

        def of(player: Player) -> Any:
            return lambda obs: tuple(given[player.name(side)][None] for side in ("lower", "upper"))

        rules = {player.agent: of(player) for player in self.given_bounds}
        return bounds_rule(rules[None] if self.team is None else rules, self._actor.spec)

    def __call__(self, given: Named, carried: list[Any], fresh: Any) -> tuple[Named, list[Any]]:
        algo, spec = self._actor.algo, self._actor.spec
        obs = with_some_state(spec, spec.restricted(self._shown(given)), (1,))
        if (rule := self.rule(given)) is not None:
            obs = obs._replace(bounds=rule.traced(obs))
        centred = {name: given[CENTRED + name] for name in self.origins}
        obs = obs._replace(value=self._shown(given | centred).value)
        mind: Mind = jax.tree.unflatten(self._structure, carried)._replace(
            fresh=jnp.reshape(fresh, 1)
        )
        told = (jnp.where(mind.fresh, 0, given.get(name, 0.0)) for name in ("reward", "cost"))
        mind, weights = mind.told(*told), jax.tree.map(jnp.asarray, self.policy._weights)
        key = acting_key(np.zeros(2, np.uint32), 0)
        decision = decide(algo, weights, mind, jax.tree.map(jnp.asarray, obs), key, explore=False)
        executed = action_map(spec, bounds_map_of(algo)).to_env(decision.action, obs.bounds)
        actions: Named = {}
        for player, own in zip(self.players, executed if self.team else [executed], strict=True):
            actions |= player.actions(own)
        return actions, jax.tree.leaves(mind._replace(memory=decision.memory, fresh=None))  # type: ignore[arg-type]

    def _shown(self, given: Named) -> Obs:
        own = [player.observation(given) for player in self.players]
        masks = [player.mask(given) for player in self.players]
        if (team := self.team) is None:
            return Obs(own[0], None if masks[0] is None else masks[0][None])
        alive = jnp.asarray(given["alive"])[None]
        legal = jnp.asarray(team.slots[:, : team.mask_size])
        for index, mask in enumerate(masks):
            if mask is not None:
                legal = legal.at[index, team.mask_columns[index]].set(mask | ~alive[0, index])
        value = team.shared_observations(own, alive)
        return Obs(value, legal[None] if team.masked else None, alive=alive)
