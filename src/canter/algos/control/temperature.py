"""The weight of an entropy bonus, fixed or tuned (Haarnoja et al. 2018, section 5)."""

from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.asymmetric import Asymmetric
from canter.algos.control.learner import ControlLearner, Metrics
from canter.algos.training import Training
from canter.core.options import Positive, Size
from canter.core.schedule import Clock
from canter.core.units import NonNegativeReward


class Tempered(Asymmetric, ControlLearner):
    """Its model has a `log_temperature`."""

    n_critics: Size = 2
    """Critics, of which the smallest counts."""
    ent_coef: NonNegativeReward | Literal["auto"] = "auto"
    """The temperature, or "auto" to tune it until the entropy meets its target."""
    ent_coef_init: Positive = 0.05
    """Where the tuned temperature starts, in normalised reward."""

    def first_log_temperature(self) -> Float[Array, ""]:
        return jnp.log(jnp.float32(self.ent_coef_init))

    def temperature(self, model: Any) -> Float[Array, ""]:
        tuned = isinstance(self.ent_coef, str)
        return jnp.exp(model.log_temperature) if tuned else jnp.asarray(self.ent_coef)

    def tune(
        self, state: Training, entropy: Array, wanted: Any, clock: Clock
    ) -> tuple[Training, Metrics]:
        """Equation 18, in the logarithm: it falls while the entropy is above its target."""
        metrics = {"policy/entropy": entropy, "policy/temperature": self.temperature(state.model)}
        if isinstance(self.ent_coef, str):

            def loss(model: Any) -> tuple[Array, None]:
                return model.log_temperature * (entropy - wanted), None

            state, *_ = self.descend(state, loss, clock, "log_temperature")
        return state, metrics
