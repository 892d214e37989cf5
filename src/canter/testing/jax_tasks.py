"""Small JAX environments. They cannot raise, so an illegal action earns a NaN, which stops runs."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep, JaxTeamEnv
from canter.testing.crew import Crew
from canter.testing.tasks import ACTIONS, BOTH, CANDIDATES, EXIT, LOOP, OFFER, START, part_of


class Drift(JaxEnv):
    """This is a noisy walk with both kinds of ending. It keeps a random key in its state."""

    observation_space: Any = spaces.Box(-9, 9, (2,))
    max_episode_steps = 7

    def __init__(self, actions: Any = "discrete") -> None:
        self.action_space, self.picks = ACTIONS[actions], actions == "picks"
        if self.picks:
            self.observation_space = OFFER

    def reset(self, key: PRNGKeyArray) -> Any:
        return {"x": jax.random.uniform(key, (2,), minval=-1), "key": jax.random.fold_in(key, 1)}

    def step(self, state: Any, action: Any, key: PRNGKeyArray) -> Any:
        own, later = jax.random.split(state["key"])
        noise = jax.random.normal(key, (2,)) + jax.random.normal(own, (2,))
        x = state["x"] + 0.1 * jnp.ravel(part_of(action, "amount"))[0] + 0.2 * noise
        reward = jnp.where(self.legal(state, action), -jnp.abs(x[0]), jnp.nan)
        return JaxStep({"x": x, "key": later}, reward, jnp.abs(x[1]) > 1.2, cost=jnp.abs(x[1]))

    def observe(self, state: Any) -> Any:
        return {"problem": state["x"], "candidates": CANDIDATES} if self.picks else state["x"]

    def legal(self, state: Any, action: Any) -> Any:
        return True


class MaskedDrift(Drift):
    def action_mask(self, state: Any) -> Any:
        return jnp.arange(8 if self.picks else 4) % 2 == (state["x"][1] * 100).astype(int) % 2

    def legal(self, state: Any, action: Any) -> Any:
        action = part_of(action, "choice")
        return ((action >= -1) & (action <= 2) & self.action_mask(state)[action + 1]).all()


def traceable_rule(obs: Any) -> Any:
    lower = jnp.stack([jnp.abs(obs[:, 1]), jnp.full(len(obs), -jnp.inf)], axis=1)
    return lower, lower.at[:, 0].add(0.25).at[:, 1].set(10.1)


class BoundedDrift(Drift):
    def __init__(self, actions: Any = "continuous") -> None:
        super().__init__(actions)

    def legal(self, state: Any, action: Any) -> Any:
        action = part_of(action, "amount")
        lower, upper = traceable_rule(state["x"][None])
        lower = jnp.maximum(lower, ACTIONS["continuous"].low)
        return ((lower <= action) & (action <= upper)).all()


class Endings(JaxEnv):
    """This is `tasks.Endings` in JAX."""

    observation_space = spaces.Discrete(4)
    max_episode_steps = 4

    def __init__(self, actions: Any) -> None:
        self.action_space = ACTIONS[actions]

    def reset(self, key: PRNGKeyArray) -> Any:
        return jax.random.choice(key, jnp.array([START, EXIT, BOTH]))

    def step(self, state: Any, action: Any, key: PRNGKeyArray) -> Any:
        return JaxStep(LOOP, state != START, state >= EXIT, state == BOTH, 2 * (state != START))

    def observe(self, state: Any) -> Any:
        return state


class JaxCrew(JaxTeamEnv):
    """This is `crew.Crew` in JAX. A time limit ends the episode for both."""

    possible_agents = Crew.possible_agents

    def __init__(self, task: JaxEnv, late: bool = True) -> None:
        self.task, self.start = task, jnp.array([0, int(late)])
        self.observation_space, self.action_space = task.observation_space, task.action_space
        self.max_episode_steps = task.max_episode_steps

    def reset(self, key: PRNGKeyArray) -> Any:
        return jax.vmap(self.task.reset)(jax.random.split(key)), 0, jnp.zeros(2, bool)

    def step(self, state: Any, action: Any, key: PRNGKeyArray) -> Any:
        before, t, over = state
        moved = jax.vmap(self.task.step)(before, action, jax.random.split(key))
        acts = self.present(state) & ~over
        after = jax.tree.map(partial(jax.vmap(jnp.where), acts), moved.state, before)
        ends, cut = acts & moved.terminated, acts & moved.truncated
        reward = jnp.where(acts, moved.reward, 0)
        return JaxStep((after, t + 1, over | ends | cut), reward, ends, cut, moved.cost)

    def present(self, state: Any) -> Any:
        return state[1] >= self.start

    def observe(self, state: Any) -> Any:
        return jax.vmap(self.task.observe)(state[0])

    def action_mask(self, state: Any) -> Any:
        return jax.vmap(self.task.action_mask)(state[0])


def crew_of(env: Any, late: bool = True) -> Any:
    """Make a crew from a task, or from what makes one. A team stays as it is."""
    task = env if isinstance(env, JaxEnv | str) or hasattr(env, "possible_agents") else env()
    if isinstance(task, str) or hasattr(task, "possible_agents"):
        return env
    return JaxCrew(task, late) if isinstance(task, JaxEnv) else partial(Crew, env, late)
