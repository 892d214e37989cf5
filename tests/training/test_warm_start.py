"""What `init` carries from one algorithm to another, found from shapes without training."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from gymnasium import spaces

import canter
from canter.algos.registry import find
from canter.core.spec import Spec
from canter.engine.phases import with_planned_schedules
from canter.policy.function import weights_like
from canter.training import warm_start

LINE = spaces.Box(-1, 1, (2,))
CHOICE, PAIR = spaces.Discrete(3), spaces.MultiDiscrete([2, 3])


def carried(source, name, actions, bounds=None, **options):
    spec, earlier = Spec(LINE, actions), find(source)(gamma=0.9)
    start = SimpleNamespace(
        algo=earlier,
        spec=spec,
        metadata=SimpleNamespace(algo=source, bounds=bounds),
        weights=jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), weights_like(earlier, spec)),
    )
    algo = find(name)(**warm_start.inherited(find(name), start) | options)
    learner = SimpleNamespace(weights_like=weights_like(algo, spec))
    engine = SimpleNamespace(algo=algo, spec=spec, learner=learner)
    return set(warm_start.parts_of(warm_start.carried_over(start, engine)))


@pytest.mark.parametrize(
    ("source", "name", "actions"),
    [
        ("ppo", "discrete_sac", PAIR),  # six outputs on either side
        ("ppo", "ddpg", spaces.Tuple([PAIR, LINE])),
        ("pdqn", "ddpg", spaces.Tuple([CHOICE, LINE])),
    ],
)
def test_outputs_that_stand_for_other_choices_are_refused(source, name, actions):
    with pytest.raises(canter.CanterError, match="discrete choices mean something else"):
        carried(source, name, actions)


def test_one_choice_has_the_same_logits_everywhere():
    assert "model.actor" in carried("ppo", "discrete_sac", CHOICE)


def test_an_imitator_takes_the_actor_and_its_spread_but_no_critic():
    actor = {"model.actor", "normalizer.obs"}
    assert carried("sac", "sqil_sac", LINE) == carried("sqil_sac", "sac", LINE) == actor
    assert carried("ppo", "gail", LINE) == {"model.actor", "model.log_std", "normalizer.obs"}
    with pytest.warns(UserWarning, match='bounds_map="linear", and this run has "clip"'):
        carried("sac", "sqil_sac", LINE, bounds="a rule")


def test_no_pretraining_counts_as_no_updates():
    rate = {"kind": "linear", "start": 1, "end": 0, "clock": "updates"}
    algo = find("td3_vae")(pretrain_steps=0, learning_rate=rate)
    assert with_planned_schedules(algo, 11_000).learning_rate.decay == 10_000


def test_a_critic_comes_with_its_discount_or_not_at_all():
    assert find("sac").started_from(find("sac")(gamma=0.9))["gamma"] == 0.9
    assert "gamma" not in find("sac").started_from(find("bc")(gamma=0.9))
    assert "model.critics" in carried("sac", "sac", LINE)
    assert carried("sac", "sac", LINE, gamma=0.99) == {"model.actor", "normalizer.obs"}
    with pytest.raises(canter.CanterError, match=r"learned with gamma=0\.9,"):
        carried("dqn", "dqn", CHOICE, gamma=0.99)
