"""PromptPG: Lu et al. 2023, "Dynamic Prompt Learning via Policy Gradient".

One linear layer h, over a frozen text encoder, scores each candidate example by h(problem) · h(c).
Examples are drawn from the softmax one after another, each from those that are left, and REINFORCE
follows the probability of that very sequence. `canter.PromptTask` makes the environment.
"""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from canter.core.algorithm import About, Decision, Fresh, Online, Phase, Update
from canter.core.errors import EnvError
from canter.core.experience import Obs, Step
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import Spec
from canter.maths.averages import masked_mean
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.distributions import Categorical
from canter.maths.returns import Trajectory
from canter.nets.adam import Adam
from canter.nets.layers import Linear


class Picker(eqx.Module):
    embed: Linear
    branches: Branches = eqx.field(static=True)

    def policy(self, obs: Obs, picks: Int[Array, "*batch picks"]) -> Categorical:
        """Return the distribution of each pick, given those before it.

        A pick repeats only if nothing else is legal.
        """
        problem, candidates = (self.embed(obs.value[part]) for part in ("problem", "candidates"))
        scores = jnp.einsum("...e,...ce->...c", problem, candidates)
        picked = jax.nn.one_hot(picks, scores.shape[-1], dtype=int)
        legal = legal_by_branch(self.branches, obs.mask)
        legal = jnp.ones(picked.shape, bool) if legal is None else legal
        left = legal & (jnp.cumsum(picked, axis=-2) == picked)
        left = jnp.where(left.any(-1, keepdims=True), left, legal)
        return Categorical.masked(scores[..., None, :], left)


class PickerState(NamedTuple):
    model: Picker
    optimizer: Adam


class PromptPG(Online):
    about: ClassVar = About(
        "prompt_pg", "policy", "Lu et al. 2023", ("discrete", "multi_discrete"), needs=("text",)
    )
    model_options: ClassVar = ("norm_obs", "embedding_size")
    # The task has encoded its texts already.
    encoder: ClassVar = None  # type: ignore[misc]
    images: ClassVar = "none"  # type: ignore[misc]

    norm_obs: bool = False
    """Standardise each element of the embeddings, which blurs how alike they are."""
    batch_size: Size = 20
    """Problems that each environment is given between gradient steps."""
    embedding_size: Size = 128
    """Outputs of the layer over the encoder."""
    learning_rate: ScheduledAmount = constant(1e-2)
    """Adam's learning rate."""
    ent_coef: ScheduledAmount = constant(0.01)
    """Weight of the entropy bonus."""
    baseline: bool = True
    """Subtract the mean reward of the batch, so that scores need not be centred on 0."""

    @property
    def horizon(self) -> int:
        return self.batch_size

    def check(self, spec: Spec) -> None:
        space = spec.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        shapes = {name: p.shape for name, p in parts.items() if isinstance(p, spaces.Box)}
        problem, offered = shapes.get("problem", ()), set(spec.branches)
        if len(problem) != 1 or shapes.get("candidates") != (*offered, *problem):
            raise EnvError(
                'prompt_pg needs a Dict observation with a vector "problem", and "candidates" with '
                f"one such vector for each choice, but got {space} and {spec.action_space}. "
                "canter.PromptTask makes such an environment from texts."
            )
        if self.baseline and self.steps_per_iteration == 1:
            raise EnvError("A batch of one problem needs baseline=False.")

    def build(self, spec: Spec, key: PRNGKeyArray) -> Picker:
        (width,) = spec.observation_space["problem"].shape  # type: ignore[index]
        return Picker(Linear(width, self.embedding_size, key, gain=1.0), spec.branches)

    def init(self, model: Picker) -> PickerState:
        return PickerState(model, Adam.of(model))

    def act(
        self,
        model: Picker,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        picks = jnp.zeros((obs.rows, len(model.branches)), jnp.int32)
        for turn in range(len(model.branches)):
            policy = model.policy(obs, picks)
            sampled = (
                policy.sample(jax.random.fold_in(key, turn)) if explore else policy.greedy_action()
            )
            picks = picks.at[:, turn].set(sampled[:, turn])
        return Decision(picks)

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Fresh()),)

    def update(self, state: PickerState, steps: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        returns, alive = Trajectory.of(steps, self.gamma).returns(), steps.obs.alive
        if self.baseline:
            returns -= masked_mean(returns, alive)

        def loss(model: Picker) -> tuple[Array, dict[str, Array]]:
            policy = model.policy(steps.obs, steps.action)
            gain = masked_mean(returns * policy.log_prob(steps.action), alive)
            entropy = masked_mean(policy.entropy(), alive)
            return -gain - self.ent_coef(clock) * entropy, {
                "loss/policy": -gain,
                "policy/entropy": entropy,
            }

        grads, metrics = jax.grad(loss, has_aux=True)(state.model)
        stepped = state.optimizer.step(state.model, grads, self.learning_rate(clock))
        return Update(PickerState(*stepped), metrics)
