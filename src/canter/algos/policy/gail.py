"""GAIL: Ho and Ermon 2016, "Generative Adversarial Imitation Learning". A discriminator learns to
tell demonstrated steps from those of the newest rollout, and the policy is paid for fooling it.

PPO moves the policy, where the paper has TRPO. The discriminator's slope is penalised (Mescheder
et al. 2018). The sign of the reward favours long or short episodes (Kostrikov et al. 2019).
"""

from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.imitation import Imitator
from canter.algos.policy.learner import PolicyState
from canter.algos.policy.model import ActorCritic
from canter.algos.policy.ppo import Proximal
from canter.algos.policy.value_scale import ScaledValues
from canter.core.agent import About, Demonstrations, Phase, Replayed, Update
from canter.core.experience import Step, Window
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock
from canter.core.spec import ANY_ACTIONS, Spec
from canter.maths.branches import as_inputs
from canter.nets.adam import Adam
from canter.nets.encoders import Encoded
from canter.nets.network import Network


@final
class GAIL(Imitator, ScaledValues, Proximal):
    about: ClassVar = About("gail", "policy", "Ho and Ermon 2016", ANY_ACTIONS, needs=("data",))
    # The scale of its reward drifts as the discriminator learns.
    value_norm: ClassVar[Literal["popart"]] = "popart"  # type: ignore[misc]

    n_envs: Size = 8
    reward_form: Literal["positive", "negative", "logit"] = "positive"
    """−ln(1 − D), which also pays for staying alive; ln D, for ending soon; or their sum."""
    discriminator_steps: Size = 10
    """Gradient steps of the discriminator after each rollout."""
    discriminator_batch_size: Size = 256
    """Steps in each batch of the discriminator, about half of which are demonstrated."""
    gradient_penalty: NonNegative = 0.1
    """Weight of the squared slope of the discriminator's logit, which keeps the reward smooth."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> ActorCritic:
        discriminator = Network(
            spec.observation_space,
            self.net_arch,
            1,
            jax.random.fold_in(key, 2**16),
            activation=self.activation_fn,
            action_inputs=spec.mask_size + spec.action_size,
        )
        return replace(super().build(spec, key), auxiliary=discriminator)

    def init(self, model: ActorCritic) -> PolicyState:
        return super().init(model)._replace(auxiliary=Adam.of(model.auxiliary))

    def phases(self) -> tuple[Phase, ...]:
        newest = Replayed(
            self.steps_per_iteration,
            self.discriminator_batch_size,
            demonstrations=Demonstrations(0.5),
        )
        repeats = self.discriminator_steps
        judge = Phase("discriminate", self.discriminate, newest, repeats=repeats, gradient_steps=0)
        return judge, *super().phases()

    def discriminate(
        self, state: PolicyState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """Equation 17, with D the chance that a step is demonstrated."""
        assert window.demonstrated is not None
        obs, action = jax.tree.map(lambda x: x[0], (window.steps.obs, window.steps.action))
        action, sign = (
            as_inputs(state.model.branches, action),
            jnp.where(window.demonstrated, 1, -1),
        )

        def loss(network: Network) -> tuple[Array, dict[str, Array]]:
            inputs = Encoded(network.encoder(obs.value)), action
            logits, slopes_of = jax.vjp(network, *inputs)
            slopes = jax.tree.leaves(slopes_of(jnp.ones_like(logits)))
            penalty = sum((slope**2).sum(-1).mean() for slope in slopes)
            margin = sign * logits[:, 0]
            surprise = jax.nn.softplus(-margin).mean()
            metrics = {"loss/discriminator": surprise, "imitation/accuracy": (margin > 0).mean()}
            return surprise + self.gradient_penalty * penalty, metrics

        grads, metrics = jax.grad(loss, has_aux=True)(state.model.auxiliary)
        moved, adam = state.auxiliary.step(state.model.auxiliary, grads, self.learning_rate(clock))
        model = replace(state.model, auxiliary=moved)
        return Update(state._replace(model=model, auxiliary=adam), metrics)

    def reward(self, model: ActorCritic, steps: Step) -> Float[Array, "time batch"]:
        logit = model.auxiliary(steps.obs.value, as_inputs(model.branches, steps.action))[..., 0]
        positive, negative = jax.nn.softplus(logit), jax.nn.log_sigmoid(logit)
        return {"positive": positive, "negative": negative, "logit": logit}[self.reward_form]

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        rollout = rollout._replace(reward=self.reward(state.model, rollout))
        model, batch = self.rescaled(state.model, self.examples(state, rollout))
        loss = partial(self.loss, clock=clock)
        return self.epochs(self.n_epochs, state._replace(model=model), batch, loss, key, clock)
