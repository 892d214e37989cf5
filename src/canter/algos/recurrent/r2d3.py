"""R2D3: Paine et al. 2019, "Making Efficient Use of Demonstrations to Solve Hard Exploration
Problems".

It is R2D2 with a second buffer, of demonstrations, which has its own priorities. There is no
imitation loss. A demonstrated sequence starts from a zero recurrent state.
"""

from dataclasses import replace
from typing import ClassVar

from canter.algos.recurrent.r2d2 import R2D2
from canter.core.algorithm import About, Demonstrations, Replayed
from canter.core.options import Share
from canter.core.spec import DISCRETE


class R2D3(R2D2):
    about: ClassVar = About("r2d3", "recurrent", "Paine et al. 2019", DISCRETE, needs=("data",))

    demo_ratio: Share = 0.125
    """The share of sequences that are demonstrations. Over billions of steps, 1/256 did best."""

    def replay_request(self, length: int) -> Replayed:
        demonstrations = Demonstrations(self.demo_ratio)
        return replace(super().replay_request(length), demonstrations=demonstrations)
