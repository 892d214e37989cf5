"""DreamerV3: Hafner et al. 2023, "Mastering Diverse Domains through World Models". The actor and
the critic learn only from what a world model (`world_model.py`) imagines.

The default sizes are far below the paper's smallest, so that it trains on a CPU, and the learning
rate is higher. To learn in few updates, the heads for rewards and values start from logits that
lean to 0, not from zero weights, and the action weighs as much as the code in the sequence model.
The actor waits until the world model has had `pretrain_steps`, and pays an `output_penalty`.
The encoder of images is Canter's usual one. Action masks are predicted along with the observations.
When it does not explore, it takes the likeliest code and action.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.common.joint import ActionLayout
from canter.algos.common.off_policy import OffPolicy
from canter.algos.common.train_state import TrainState
from canter.algos.model_based.world_model import ReplayedSequences, WorldModel
from canter.algos.policy_gradient.model import Distribution
from canter.core.algorithm import About, Decision, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Count, NonNegative, Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import ANY_ACTIONS, Spec
from canter.maths.branches import FlatMask, as_inputs, legal_by_branch
from canter.maths.distributions import Categorical, Gaussian, Hybrid
from canter.maths.returns import Trajectory
from canter.maths.symlog import TwoHot
from canter.nets.world_models.rssm import (
    Belief,
    Dense,
    Recurrent,
    sample_codes,
    two_hot_head,
    unimix,
)

NARROWEST, WIDEST = 0.1, 1.0  # deviations of a continuous action
PERCENTILES, SPREAD_SMOOTHING = (5, 95), 0.01
WORLD_STEP = {"max_grad_norm": 1000.0}
BEHAVIOUR_STEP = {"max_grad_norm": 100.0, "eps": 1e-5}

Several = Annotated[Size, Field(ge=2)]
PerStep = Float[Array, "time rows"]


class DreamerModel(NamedTuple):
    world: WorldModel
    latent_actor: Dense
    critic: Dense
    spread: Float[Array, ""]  # of the returns
    layout: ActionLayout

    def policy(self, belief: Belief, mask: FlatMask, blind: Any = False) -> Distribution:
        """If `blind`, it is uniform over the choices, and wide over the unit box."""
        branches, size = self.layout.branches, self.layout.size
        outputs = jnp.where(blind, 0, self.latent_actor(*belief))
        mean, width, logits = jnp.split(outputs, [size, 2 * size], axis=-1)
        deviation = NARROWEST + (WIDEST - NARROWEST) * jax.nn.sigmoid(width + 2)
        point = Gaussian(jnp.tanh(mean), jnp.log(deviation))
        if not branches:
            return point
        logits = logits.reshape(*logits.shape[:-1], len(branches), -1)
        legal = legal_by_branch(branches, mask)
        choice = Categorical.masked(jnp.log(unimix(logits, legal) + 1e-30), legal)
        return Hybrid(choice, point) if size else choice

    def imagined_mask(self, belief: Belief) -> FlatMask:
        """Each part of the action keeps at least its likeliest choice."""
        if self.world.legal is None:
            return None
        ends = np.cumsum(self.layout.branches)[:-1]
        parts = jnp.split(self.world.legal(*belief), ends, axis=-1)
        return jnp.concatenate([x >= jnp.minimum(x.max(-1, keepdims=True), 0) for x in parts], -1)

    def advance(self, belief: Belief, action: Array, policy: Distribution) -> Recurrent:
        """A choice has the gradient of its chances."""
        inputs, branches = as_inputs(self.layout.branches, action), self.layout.branches
        if not isinstance(policy, Gaussian):
            probabilities = jnp.exp(
                (policy.choice if isinstance(policy, Hybrid) else policy).log_probs
            )
            flat = jnp.concatenate(
                [probabilities[:, part, :n] for part, n in enumerate(branches)], -1
            )
            inputs = inputs.at[:, : sum(branches)].add(flat - jax.lax.stop_gradient(flat))
        return self.world.rssm.advance(belief, inputs)


class Imagination(NamedTuple):
    """`belief` has one more step than the rest."""

    belief: Belief
    action: Array
    mask: FlatMask


class Dreamer(OffPolicy):
    about: ClassVar = About("dreamer", "model", "Hafner et al. 2023", ANY_ACTIONS)
    model_options: ClassVar = (
        *("norm_obs", "norm_reward", "net_arch"),
        *("recurrent_size", "n_codes", "n_classes", "n_atoms"),
    )
    activation_fn: ClassVar = "silu"  # type: ignore[misc]
    noise_correlation: ClassVar = None  # type: ignore[misc]
    # Its decoder mirrors the usual encoder.
    encoder: ClassVar = None  # type: ignore[misc]

    gamma: Share = 0.997
    net_arch: Annotated[tuple[Size, ...], Field(min_length=1)] = (64, 64)
    batch_size: Size = 16
    """Sequences in each gradient step."""
    train_freq: Size | Literal["episode"] = 4
    sequence_length: Several = 16
    """Steps in a replayed sequence."""
    learning_rate: ScheduledAmount = linear(3e-3, 1e-4)
    """Adam's learning rate, for the world model."""
    behaviour_rate: Positive = 0.3
    """The learning rate of the actor and the critic, as a share of learning_rate."""
    pretrain_steps: Count = 500
    """Gradient steps in which only the world model moves, lest the actor settle on its errors."""
    recurrent_size: Size = 64
    """Numbers in the recurrent state h."""
    n_codes: Size = 8
    """Categorical choices in the stochastic state z."""
    n_classes: Several = 16
    """Classes of each choice in the stochastic state z."""
    n_atoms: Several = 63
    """Bins over which rewards and values are predicted, evenly spaced in symlog units."""
    imagined_steps: Size = 15
    """The length of an imagined path."""
    gae_lambda: Share = 0.95
    """The λ-return's λ, as in GAE: bootstrap after one imagined step (0) or after the last (1)."""
    actor_gradient: Literal["dynamics", "reinforce"] | None = None
    """Through the dynamics is less noisy, but biased for choices. None does so without any."""
    ent_coef: NonNegative = 3e-4
    """Weight of the entropy bonus."""
    output_penalty: NonNegative = 1e-3
    """Weight of a continuous mean's square before its tanh, lest that saturate for good."""
    tau: Share = 0.02
    """Rate of the Polyak update of the target critic, which regularises the critic."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> DreamerModel:
        keys, code = jax.random.split(key, 3), (self.n_codes, self.n_classes)
        belief = self.recurrent_size + self.n_codes * self.n_classes
        outputs = 2 * spec.action_size + len(spec.branches) * max(spec.branches, default=0)
        return DreamerModel(
            WorldModel(spec, self.net_arch, self.recurrent_size, code, self.n_atoms, keys[0]),
            Dense(belief, self.net_arch, outputs, keys[1], scale=0.01),
            two_hot_head(belief, self.net_arch, self.n_atoms, keys[2]),
            jnp.zeros(()),
            ActionLayout(spec.branches, spec.action_size),
        )

    def init(self, model: DreamerModel) -> TrainState:
        return TrainState.of(model, ("critic",))

    def begin(self, model: DreamerModel) -> Recurrent:
        return model.world.rssm.initial_state()

    def belief(
        self, world: WorldModel, memory: Recurrent, obs: Obs, key: PRNGKeyArray | None
    ) -> Belief:
        probabilities = world.rssm.posterior(memory, world.embed(obs))
        uniform = None if key is None else jax.random.uniform(key, probabilities.shape[:-1])
        return Belief(memory, sample_codes(probabilities, uniform))

    def act(
        self,
        model: DreamerModel,
        memory: Recurrent,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        code_key, action_key = jax.random.split(key)
        belief = self.belief(model.world, memory, obs, code_key if explore else None)
        policy = model.policy(belief, obs.mask, explore and self.is_warming_up(clock))
        action = policy.sample(action_key) if explore else policy.greedy_action()
        return Decision(action, model.advance(belief, action, policy))

    def value(self, model: DreamerModel, memory: Recurrent, obs: Obs) -> Float[Array, " batch"]:
        return TwoHot(model.critic(*self.belief(model.world, memory, obs, None))).mean()

    def phases(self) -> tuple[Phase, ...]:
        request = replace(self.replay_request(self.sequence_length), across_episodes=True)
        return (self.replay_phase(self.update, request),)

    def imagine(
        self, model: DreamerModel, start: Belief, mask: FlatMask, key: PRNGKeyArray
    ) -> Imagination:
        rssm = model.world.rssm

        def step(now: tuple[Belief, FlatMask], key: PRNGKeyArray) -> tuple[Any, Imagination]:
            (belief, mask), (action_key, code_key) = now, jax.random.split(key)
            policy = model.policy(jax.lax.stop_gradient(belief), mask)
            action = policy.sample(action_key)
            recurrent = model.advance(belief, action, policy)
            uniform = jax.random.uniform(code_key, (len(action), rssm.codes))
            after = Belief(recurrent, sample_codes(rssm.prior(recurrent), uniform))
            return (after, model.imagined_mask(after)), Imagination(after, action, mask)

        _, imagined = jax.lax.scan(step, (start, mask), jax.random.split(key, self.imagined_steps))
        belief = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), start, imagined.belief)
        return imagined._replace(belief=belief)

    def returns(
        self, model: DreamerModel, imagined: Imagination
    ) -> tuple[PerStep, PerStep, PerStep]:
        """Return the λ-returns (equation 7), the critic's estimates and the discounts."""
        after = jax.tree.map(lambda x: x[1:], imagined.belief)
        reward = TwoHot(model.world.reward(*after)).mean()
        discount = self.gamma * jax.nn.sigmoid(model.world.goes_on(*after)[..., 0])
        value = TwoHot(model.critic(*imagined.belief)).mean()
        path = Trajectory(reward, discount, jnp.zeros(reward.shape, bool))
        return path.lambda_returns(value[1:], self.gae_lambda), value[:-1], discount

    def update_behaviour(
        self,
        state: TrainState,
        start: Belief,
        sequences: ReplayedSequences,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> Update:
        """The actor and the critic learn from one dream out of each frame."""
        stop, living = jax.lax.stop_gradient, sequences.real & ~sequences.terminated
        usual = "reinforce" if state.model.layout.branches else "dynamics"
        through_dynamics = (self.actor_gradient or usual) == "dynamics"
        rate = self.behaviour_rate * self.learning_rate(clock)
        rate *= clock.updates >= self.pretrain_steps

        def actor_loss(model: DreamerModel) -> tuple[Array, Any]:
            """These are equations 11 and 12."""
            imagined = self.imagine(model, start, sequences.obs.mask, key)
            imagined = imagined if through_dynamics else stop(imagined)
            returns, value, discount = self.returns(model, imagined)
            weight = stop(jnp.cumprod(jnp.concatenate([living[None], discount[:-1]]), axis=0))
            counted = jnp.where(living, stop(returns), jnp.nan)
            low, high = jnp.nan_to_num(jnp.nanpercentile(counted, jnp.array(PERCENTILES)))
            spread = model.spread + SPREAD_SMOOTHING * (high - low - model.spread)
            belief = jax.tree.map(lambda x: stop(x[:-1]), imagined.belief)
            policy, gain = (
                model.policy(belief, imagined.mask),
                (returns - value) / jnp.maximum(spread, 1),
            )
            gain = gain if through_dynamics else stop(gain) * policy.log_prob(imagined.action)
            unsquashed = model.latent_actor(*belief)[..., : model.layout.size]
            bonus = self.ent_coef * policy.entropy() - self.output_penalty * (unsquashed**2).sum(-1)
            loss = -(weight * (gain + bonus)).mean()
            return loss, (belief, returns, weight, spread, policy.entropy().mean())

        state, policy_loss, kept = state.gradient_step(
            actor_loss, rate, "latent_actor", **BEHAVIOUR_STEP
        )
        belief, returns, weight, spread, entropy = kept
        slow = TwoHot(state.target.critic(*belief)).mean()

        def critic_loss(model: DreamerModel) -> tuple[Array, None]:
            return (weight * TwoHot(model.critic(*belief)).loss(returns, slow)).mean(), None

        state, value_loss, _ = state.gradient_step(critic_loss, rate, "critic", **BEHAVIOUR_STEP)
        metrics = {"loss/policy": policy_loss, "loss/value": value_loss, "policy/entropy": entropy}
        return Update(state.with_parts(spread=spread).polyak_update(self.tau), metrics)

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        sequences, (world_key, dream_key) = (
            ReplayedSequences.of(window.steps),
            jax.random.split(key),
        )

        def world_loss(model: DreamerModel) -> tuple[Array, Any]:
            terms, belief = model.world.loss(sequences, world_key)
            by_sequence = sum(terms.values())
            return (window.weight * by_sequence).mean(), (terms, by_sequence, belief)

        rate = self.learning_rate(clock)
        state, _, (terms, priorities, belief) = state.gradient_step(
            world_loss, rate, "world", **WORLD_STEP
        )
        belief, sequences = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (belief, sequences))
        state, metrics, _ = self.update_behaviour(state, belief, sequences, dream_key, clock)
        return Update(state, jax.tree.map(jnp.mean, terms) | metrics, priorities)
