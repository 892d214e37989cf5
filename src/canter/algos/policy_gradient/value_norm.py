"""A critic may learn standardised returns: plainly, or by PopArt (van Hasselt et al. 2016)."""

from dataclasses import replace
from typing import Any, Literal

import equinox as eqx

from canter.algos.policy_gradient.batch import RolloutBatch
from canter.algos.policy_gradient.model import ActorCriticModel, value_std
from canter.core.options import Options, Share
from canter.maths.averages import Moments


class ValueNormOptions(Options):
    value_norm: Literal["running", "popart"] | None = None
    """Standardise the critic's targets. "popart" keeps its estimates as the statistics move."""
    value_norm_rate: Share = 0.001
    """How much of the statistics of the critic's targets each rollout makes them forget."""


def normalize_value_targets(
    options: ValueNormOptions, model: ActorCriticModel, batch: RolloutBatch, actor_has_value: bool
) -> tuple[ActorCriticModel, RolloutBatch]:
    """Add the batch's targets to the model's statistics, and standardise them."""
    before, target = model.value_scale, batch.value_target
    if before is None or target is None:
        return model, batch
    faded = before._replace(samples=before.samples * (1 - options.value_norm_rate))
    after = faded.add(target, batch.obs.alive)
    model = replace(model, value_scale=after)
    if options.value_norm == "popart":
        model = replace(model, critic=preserve_outputs(model.critic, before, after, slice(None)))
        if actor_has_value:
            actor = preserve_outputs(model.actor, before, after, slice(-1, None))
            model = replace(model, actor=actor)
    return model, batch._replace(value_target=(target - after.mean) / value_std(after))


def preserve_outputs(network: Any, before: Moments, after: Moments, columns: slice) -> Any:
    """Set W′ = W σ / σ′ and b′ = (σ b + μ − μ′) / σ′ in these columns of the last layer."""
    ratio, shift = (x / value_std(after) for x in (value_std(before), before.mean - after.mean))
    weight = network.output.weight.at[..., columns].multiply(ratio)
    bias = network.output.bias.at[..., columns].multiply(ratio).at[..., columns].add(shift)
    return eqx.tree_at(lambda net: (net.output.weight, net.output.bias), network, (weight, bias))
