"""GAIL: Ho and Ermon 2016, "Generative Adversarial Imitation Learning".

A discriminator learns to tell demonstrated steps from those of the newest rollout, and the policy
is rewarded for fooling it. PPO moves the policy, where the paper has TRPO. The discriminator has a
gradient penalty (Mescheder et al. 2018). The sign of the reward favours long or short episodes
(Kostrikov et al. 2019).
"""

from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.common.imitation import ImitationOptions
from canter.algos.common.networks import new_network
from canter.algos.policy_gradient.batch import Loss
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.ppo import PPO
from canter.core.algorithm import About, Demonstrations, Phase, Replayed, Update
from canter.core.experience import Step, Window
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock
from canter.core.spec import ANY_ACTIONS, Spec
from canter.maths.branches import as_inputs
from canter.maths.returns import PerStep
from canter.nets.adam import Adam
from canter.nets.encoders import Encoded
from canter.nets.network import Network


class GAILModel(ActorCriticModel):
    discriminator: Network


class GAILState(NamedTuple):
    model: GAILModel
    optimizer: Adam
    discriminator_optimizer: Adam
    multiplier: None = None


class GAIL(ImitationOptions, PPO):
    about: ClassVar = About("gail", "policy", "Ho and Ermon 2016", ANY_ACTIONS, needs=("data",))
    model_options: ClassVar = (*OnPolicy.model_options, "policy_vf_coef")
    # The scale of its reward drifts as the discriminator learns.
    value_norm: ClassVar[Literal["popart"]] = "popart"  # type: ignore[misc]
    # Its data is for the discriminator.
    with_data: ClassVar = {}
    bc_epochs: ClassVar = 0  # type: ignore[misc]
    bc_batch_size: ClassVar = 1  # type: ignore[misc]

    n_envs: Size = 8
    n_steps: Size = 32  # on longer rollouts the policy outruns the discriminator
    batch_size: Size | None = 256
    reward_form: Literal["positive", "negative", "logit"] = "positive"
    """−ln(1 − D), which also rewards staying alive; ln D, for ending soon; or their sum."""
    discriminator_steps: Size = 20
    """Gradient steps of the discriminator after each rollout."""
    discriminator_batch_size: Size = 256
    """Steps in each batch of the discriminator, about half of which are demonstrated."""
    gradient_penalty: NonNegative = 0.1
    """Weight of the squared gradient of the discriminator's logit, which smooths the reward."""

    def update_discriminator(
        self, state: GAILState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """This is equation 17, with D the probability that a step is demonstrated."""
        assert window.demonstrated is not None
        obs, action = jax.tree.map(lambda x: x[0], (window.steps.obs, window.steps.action))
        action, sign = (
            as_inputs(state.model.branches, action),
            jnp.where(window.demonstrated, 1, -1),
        )

        def loss(discriminator: Network) -> Loss:
            inputs = Encoded(discriminator.encoder(obs.value)), action
            logits, vjp = jax.vjp(discriminator, *inputs)
            input_grads = jax.tree.leaves(vjp(jnp.ones_like(logits)))
            penalty = sum((grad**2).sum(-1).mean() for grad in input_grads)
            margin = sign * logits[:, 0]
            cross_entropy = jax.nn.softplus(-margin).mean()
            metrics = {
                "loss/discriminator": cross_entropy,
                "imitation/accuracy": (margin > 0).mean(),
            }
            return cross_entropy + self.gradient_penalty * penalty, metrics

        grads, metrics = jax.grad(loss, has_aux=True)(state.model.discriminator)
        discriminator, optimizer = state.discriminator_optimizer.step(
            state.model.discriminator, grads, self.learning_rate(clock)
        )
        model = replace(state.model, discriminator=discriminator)
        return Update(state._replace(model=model, discriminator_optimizer=optimizer), metrics)

    def reward(self, model: GAILModel, steps: Step) -> PerStep:
        action = as_inputs(model.branches, steps.action)
        logit = model.discriminator(steps.obs.value, action)[..., 0]
        positive, negative = jax.nn.softplus(logit), jax.nn.log_sigmoid(logit)
        return {"positive": positive, "negative": negative, "logit": logit}[self.reward_form]

    def update(self, state: GAILState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        rollout = rollout._replace(reward=self.reward(state.model, rollout))
        return super().update(state, rollout, key, clock)

    def phases(self) -> tuple[Phase, ...]:
        size, half = self.discriminator_batch_size, Demonstrations(0.5)
        discriminating = Phase(
            "discriminate",
            self.update_discriminator,
            Replayed(self.steps_per_iteration, size, demonstrations=half),
            repeats=self.discriminator_steps,
            gradient_steps=0,
        )
        return discriminating, *super().phases()

    def build(self, spec: Spec, key: PRNGKeyArray) -> GAILModel:
        own_key, inputs = jax.random.fold_in(key, 2**16), spec.mask_size + spec.action_size
        discriminator = new_network(self, spec.observation_space, 1, own_key, inputs)
        return GAILModel(**vars(super().build(spec, key)), discriminator=discriminator)

    def init(self, model: GAILModel) -> GAILState:
        return GAILState(model, Adam.of(model), Adam.of(model.discriminator))
