"""R2D2 with the gated Transformer-XL of Parisotto et al. 2020: see `nets/sequence/transformer.py`.

Its memory is too large to store with every step. It reaches back only n_layers × attention_span
steps, so a burn-in of that length rebuilds it exactly, with the present weights.
"""

from functools import partial
from typing import Any, ClassVar, Self

from jaxtyping import PRNGKeyArray
from pydantic import model_validator

from canter.algos.recurrent.r2d2 import R2D2
from canter.algos.value.dqn import QLearningOptions, QModel
from canter.core.algorithm import About, Decision
from canter.core.experience import Obs
from canter.core.options import Count, Real, Size
from canter.core.schedule import Clock
from canter.core.spec import DISCRETE, Spec
from canter.nets.sequence.transformer import GTrXL


class R2D2GTrXL(R2D2):
    about: ClassVar = About("r2d2_gtrxl", "recurrent", "Parisotto et al. 2020, on R2D2", DISCRETE)
    model_options: ClassVar = (
        *QLearningOptions.model_options,
        *("dueling", "value_rescaling", "n_layers", "n_heads", "attention_span"),
    )
    memory: ClassVar = None  # type: ignore[misc, assignment]

    burn_in: Count = 16
    n_layers: Size = 1
    """Transformer blocks."""
    n_heads: Size = 2
    """Heads of each attention."""
    attention_span: Size = 16
    """Earlier steps that each block attends to."""
    gate_bias: Real = 2.0
    """Initial bias of the gates. The larger it is, the nearer a new block is to the identity."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if not self.net_arch or self.net_arch[-1] % self.n_heads:
            raise ValueError(f"net_arch must end in a multiple of n_heads={self.n_heads}.")
        if self.burn_in < self.attention_span:
            raise ValueError(
                f"burn_in={self.burn_in} cannot fill attention_span={self.attention_span}. "
                f"With {self.n_layers * self.attention_span} the memory is exact."
            )
        return self

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        cell = partial(
            GTrXL,
            layers=self.n_layers,
            heads=self.n_heads,
            span=self.attention_span,
            closed=self.gate_bias,
        )
        return QModel(self.q_network(spec, key, cell), spec.branches)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        decision = super().act(model, memory, obs, key, clock, explore=explore)
        return decision._replace(extras=decision.extras._replace(cell=None))
