"""Finding out whether a Python environment reports a cost, which only stepping it can show."""

import numpy as np

from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.envs.team_actions import AnyRule, action_map
from canter.envs.vec_env import VecEnv

PROBE_STEPS = 1000


def reports_cost(vec_env: VecEnv, spec: Spec, rule: AnyRule | None, seed: int) -> bool:
    """Take legal random actions up to the first cost. The pool needs a reset afterwards."""
    actions, generator = action_map(spec), np.random.default_rng(seed)
    obs = vec_env.reset(seed)
    for _ in range(-(-PROBE_STEPS // vec_env.size)):
        bounds = None if rule is None else rule.on_host(obs)
        outcome = vec_env.step(actions.to_env(random_action(spec, obs, generator), bounds))
        if outcome.cost is not None:
            return True
        obs = outcome.obs
    return False


def random_action(spec: Spec, obs: Obs, generator: np.random.Generator) -> np.ndarray:
    rows, mask = (obs.rows, *spec.agent_axis), spec.restricted(obs).mask
    point, choices = generator.uniform(-1, 1, (*rows, spec.action_size)), sum(spec.branches)
    if not choices:
        return point
    luck = generator.random((*rows, choices)) + (0 if mask is None else mask[..., :choices])
    parts = np.split(luck, np.cumsum(spec.branches)[:-1], axis=-1)
    picks = np.stack([part.argmax(-1) for part in parts], axis=-1)
    return np.concatenate([picks, point], axis=-1) if spec.action_size else picks
