"""QMIX: Rashid et al. 2018, "Monotonic Value Function Factorisation for Deep Multi-Agent RL".

A mixer of two layers takes its weights from the global state. They are never negative, so the
agents' greedy actions are the team's. The four hypernetworks share their hidden layer, which is
normalised, unlike the paper's.
"""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.multi.team import about_team
from canter.algos.multi.values import TeamQLearner, TeamQModel, TeamValue
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, linear
from canter.core.spec import DISCRETE, Spec
from canter.maths.returns import PerStep
from canter.nets.team import Central, View


class Monotonic(TeamQLearner):
    model_options: ClassVar = (*TeamQLearner.model_options, "mixer_width", "layer_norm")

    # The mixer multiplies any overestimate, so it is narrow, normalised and slow to move.
    learning_rate: ScheduledAmount = linear(5e-4, 0.0)
    target_update_interval: Size = 2000
    mixer_width: Size = 8
    """Of the mixer's hidden layer."""
    layer_norm: bool = True
    """Normalise the hypernetwork's hidden layer, so that an unfamiliar state cannot look best."""

    def new_mixer(self, spec: Spec, key: PRNGKeyArray) -> Central:
        weights = (spec.agent_axis[0] + 2) * self.mixer_width + 1
        return self.central(
            spec, weights, key, widths=self.net_arch[-1:], layer_norm=self.layer_norm
        )

    def mixed(self, model: TeamQModel, utilities: PerStep, view: View) -> TeamValue:
        width = self.mixer_width
        value, bias, second, first = jnp.split(model.mixer(view), [1, 1 + width, 1 + 2 * width], -1)
        first = jnp.abs(first).reshape(*utilities.shape, width)
        hidden = jax.nn.elu((utilities[..., None] * first).sum(-2) + bias)
        return (hidden * jnp.abs(second)).sum(-1, keepdims=True) + value


@final
class QMIX(Monotonic):
    about: ClassVar = about_team("qmix", "Rashid et al. 2018", DISCRETE)
