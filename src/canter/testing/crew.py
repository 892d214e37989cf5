"""A team made of one agent's task, in PettingZoo's parallel form. It has no JAX, for workers."""

from typing import Any


class Crew:
    """Each agent plays its own copy of a task. If `late`, the second joins after one step."""

    possible_agents = ("first", "second")

    def __init__(self, make: Any, late: bool = True) -> None:
        makers = make if isinstance(make, tuple) else (make, make)
        self.tasks = {agent: own() for agent, own in zip(self.possible_agents, makers, strict=True)}
        self.late = late

    def observation_space(self, agent: str) -> Any:
        return self.tasks[agent].observation_space

    def action_space(self, agent: str) -> Any:
        return self.tasks[agent].action_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        seeds = (None, None) if seed is None else (2 * seed, 2 * seed + 1)
        starts = {
            a: task.reset(seed=s) for (a, task), s in zip(self.tasks.items(), seeds, strict=True)
        }
        self.waiting = {"second": starts.pop("second")} if self.late else {}
        self.agents = list(starts)
        return tuple({agent: start[part] for agent, start in starts.items()} for part in range(2))

    def step(self, actions: Any) -> Any:
        assert list(actions) == self.agents, "every living agent acts, and no other"
        results = {agent: self.tasks[agent].step(action) for agent, action in actions.items()}
        results |= {a: (obs, 0.0, False, False, info) for a, (obs, info) in self.waiting.items()}
        self.waiting = {}
        self.agents = [a for a in self.possible_agents if a in results and not any(results[a][2:4])]
        return tuple({agent: own[part] for agent, own in results.items()} for part in range(5))
