"""A part for SAC: an ensemble of dynamics models, which learn from the same replay buffer."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.base import NoMemoryOptions
from canter.algos.actor_critic.critics import Critics
from canter.algos.actor_critic.sac import SAC, SACModel, SampledAction
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Phase, Replayed, Update
from canter.core.experience import Obs, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.nets.encoders import Encoded
from canter.nets.network import Network
from canter.nets.world_models.dynamics import Dynamics, States

PerImaginedStep = Float[Array, "time members batch"]


class EnsembleOptions(NoMemoryOptions):
    model_options: ClassVar[tuple[str, ...]] = (*SAC.model_options, "n_models", "dynamics_arch")
    # The actor reads imagined observations, which are whole and flat.
    encoder: ClassVar[Any] = None
    critic_only: ClassVar[Any] = ()

    n_models: Size = 5
    """Members of the ensemble of dynamics models. Each learns from batches of its own."""
    dynamics_arch: tuple[Size, ...] | None = None
    """Widths of the dynamics models' hidden layers. None is net_arch."""
    imagined_steps: Size = 3
    """The length of an imagined rollout."""


class EnsembleModel(NamedTuple):
    actor: Network
    critics: Critics
    log_temperature: Float[Array, ""]
    cost_critics: Critics
    dynamics: Dynamics


class ImaginedRollout(NamedTuple):
    reward: PerImaginedStep
    discount: PerImaginedStep
    next_obs: Obs
    next_action: SampledAction


@dataclass(frozen=True)
class Ensemble:
    sac: Any

    def add_to(self, model: SACModel, spec: Spec, key: PRNGKeyArray) -> EnsembleModel:
        sac = self.sac
        widths = sac.net_arch if sac.dynamics_arch is None else sac.dynamics_arch
        sizes = model.actor.encoder.size, spec.action_size, widths, sac.n_models
        dynamics = Dynamics.of(*sizes, jax.random.fold_in(key, 2**17))
        return EnsembleModel(**model._asdict(), dynamics=dynamics)

    def phase(self) -> Phase:
        """The models learn as often as the critics do."""
        request = Replayed(self.sac.buffer_size, self.sac.n_models * self.sac.batch_size)
        return replace(
            self.sac.replay_phase(self.update, request), name="dynamics", gradient_steps=0
        )

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        steps = jax.tree.map(lambda x: x.reshape(self.sac.n_models, -1, *x.shape[2:]), window.steps)
        before, after = (state.model.actor.encoder(o.value) for o in (steps.obs, steps.next_obs))
        outcome = jnp.concatenate([after - before, steps.reward[..., None]], axis=-1)
        state = state.with_parts(dynamics=state.model.dynamics.after_seeing(outcome))

        def loss(model: EnsembleModel) -> tuple[Array, None]:
            return model.dynamics.loss(before, steps.action, outcome, steps.terminated), None

        state, value, _ = self.sac.optimizer.step(state, loss, clock, "dynamics")
        return Update(state, {"loss/dynamics": value})

    def imagine(
        self, model: EnsembleModel, start: States, action: Array, key: PRNGKeyArray
    ) -> ImaginedRollout:
        """Each member follows the policy from its own rows, after a first `action`.

        All meet the same noise, so from one start they differ only as their predictions do.
        """
        sac, (_, rows, features) = self.sac, start.shape
        noises = jax.random.normal(key, (sac.imagined_steps, rows, features + 1 + action.shape[-1]))

        def step(carry: tuple[States, Array], noise: Array) -> tuple[tuple, ImaginedRollout]:
            state, reward, goes_on = model.dynamics.step(*carry, noise[:, : features + 1])
            obs = Obs(Encoded(state))
            sampled = sac.sample_action(model, obs, noise[:, features + 1 :])
            return (state, sampled.action), ImaginedRollout(
                reward, sac.gamma * goes_on, obs, sampled
            )

        return jax.lax.scan(step, (start, action), noises)[1]
