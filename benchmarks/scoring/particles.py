"""Random and scripted teams on mpe2's own environments, to hold trained ones against."""

from collections.abc import Callable

import mpe2  # noqa: F401 (which registers the ids)
import numpy as np
import pettingzoo

DIRECTIONS = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
FORESIGHT = 0.2  # seconds. Without braking, Spread's script overshoots and earns about −15


def head_for(offset: np.ndarray, velocity: np.ndarray) -> int:
    """The push that leaves the agent nearest its goal, a moment from now."""
    misses = offset - FORESIGHT * (velocity + 0.5 * DIRECTIONS)
    return int(np.linalg.norm(misses, axis=1).argmin())


def scripted(agent: str, obs: np.ndarray) -> int:
    """Agent i of Spread heads for landmark i. A listener heads for the one that it is told."""
    if agent.startswith("speaker"):
        return int(obs.argmax())
    if agent.startswith("listener"):
        return head_for(obs[2:8].reshape(3, 2)[obs[8:].argmax()], obs[:2]) if obs[8:].any() else 0
    return head_for(obs[4:10].reshape(3, 2)[int(agent[-1])], obs[:2])


def yardsticks(env_id: str, episodes: int, seed: int) -> tuple[float, float]:
    """The mean returns of random and of scripted play, on the episodes that `evaluate` plays."""
    env, generator = pettingzoo.make("parallel", env_id), np.random.default_rng(seed)

    def score(choose: Callable[[str, np.ndarray], int]) -> float:
        total = 0.0
        for episode in range(episodes):
            obs, _ = env.reset(seed=seed + episode)
            while env.agents:
                obs, rewards, *_ = env.step({a: choose(a, obs[a]) for a in env.agents})
                total += np.mean(list(rewards.values()))
        return float(total / episodes)

    return score(lambda agent, _: generator.integers(env.action_space(agent).n)), score(scripted)
