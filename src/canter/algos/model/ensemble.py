"""SAC beside an ensemble of dynamics models, which learn from the same replay.

A member says what it does with the paths that the ensemble imagines.
"""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.learner import Critics
from canter.algos.control.sac import Next, SoftActorCritic
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import Phase, Replayed, Update
from canter.core.experience import Obs, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.nets.dynamics import Dynamics, States
from canter.nets.encoders import Encoded
from canter.nets.network import Network

PerStep = Float[Array, "time members batch"]


class EnsembleModel(NamedTuple):
    actor: Network
    critics: Critics
    log_temperature: Float[Array, ""]
    cost_critics: Critics
    dynamics: Dynamics


class Path(NamedTuple):
    """Imagined steps: the reward and discount of each, where it leads, and the policy there."""

    reward: PerStep
    discount: PerStep
    next_obs: Obs
    then: Next


class EnsembleSac(OffPolicy, SoftActorCritic):
    model_options: ClassVar = (*SoftActorCritic.model_options, "n_models", "dynamics_arch")
    # The actor reads imagined observations, which are whole and flat.
    encoder: ClassVar = None  # type: ignore[misc]
    critic_only: ClassVar = ()  # type: ignore[misc]

    n_models: Size = 5
    """Members of the ensemble of dynamics models. Each learns from batches of its own."""
    dynamics_arch: tuple[Size, ...] | None = None
    """Widths of the dynamics models' hidden layers. None is net_arch."""
    imagined_steps: Size = 3
    """The length of an imagined path."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> EnsembleModel:
        sac = super().build(spec, key)
        widths = self.net_arch if self.dynamics_arch is None else self.dynamics_arch
        sizes = sac.actor.encoder.size, spec.action_size, widths, self.n_models
        dynamics = Dynamics.of(*sizes, jax.random.fold_in(key, 2**17))
        return EnsembleModel(**sac._asdict(), dynamics=dynamics)

    def phases(self) -> tuple[Phase, ...]:
        (learn,) = super().phases()
        steps = Replayed(self.buffer_size, self.n_models * self.batch_size)
        fit = replace(learn, name="dynamics", update=self.fit_dynamics, data=steps)
        return replace(fit, gradient_steps=0), learn

    def fit_dynamics(
        self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        steps = jax.tree.map(lambda x: x.reshape(self.n_models, -1, *x.shape[2:]), window.steps)
        before, after = (state.model.actor.encoder(o.value) for o in (steps.obs, steps.next_obs))
        outcome = jnp.concatenate([after - before, steps.reward[..., None]], axis=-1)
        state = state.with_parts(dynamics=state.model.dynamics.after_seeing(outcome))

        def loss(model: EnsembleModel) -> tuple[Array, None]:
            return model.dynamics.loss(before, steps.action, outcome, steps.terminated), None

        state, value, _ = self.descend(state, loss, clock, "dynamics")
        return Update(state, {"loss/dynamics": value})

    def imagine(
        self, model: EnsembleModel, start: States, action: Array, key: PRNGKeyArray
    ) -> Path:
        """Each member follows the policy from its own rows, after a first `action`.

        All meet the same noise, so from one start they differ only as their predictions do.
        """
        _, rows, features = start.shape
        draws = jax.random.normal(key, (self.imagined_steps, rows, features + 1 + action.shape[-1]))

        def step(now: tuple[States, Array], noise: Array) -> tuple[tuple[States, Array], Path]:
            state, reward, goes_on = model.dynamics.step(*now, noise[:, : features + 1])
            obs = Obs(Encoded(state))
            then = self.sampled(model, obs, noise[:, features + 1 :])
            return (state, then.action), Path(reward, self.gamma * goes_on, obs, then)

        return jax.lax.scan(step, (start, action), draws)[1]
