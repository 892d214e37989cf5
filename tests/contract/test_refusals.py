"""Early refusal: what cannot work is named before anything compiles."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from contract.cases import ACTION_KINDS, QUICK, REFUSED, every_algorithm, usual_actions
from gymnasium import spaces
from helpers import needs, those_of, train_small
from logs import bandit

import canter
from canter.algos.registry import REGISTRY, find
from canter.cli.listing import describe_options
from canter.policy.actor import Actor
from canter.testing.subject import Subject
from canter.testing.tasks import Bounded, Everything, Masked, Task, numpy_rule
from canter.training.startup import Prepared


@pytest.fixture(autouse=True)
def _nothing_compiles(monkeypatch):
    monkeypatch.setattr(Prepared, "compile", lambda *_: pytest.fail("the run was not refused"))


def any_data(algo):
    return {"data": bandit(np.zeros(9), np.zeros(9))} if needs(algo, "data") else {}


@pytest.mark.parametrize(("algo", "feature"), [(a, f) for a in REFUSED for f in REFUSED[a]])
def test_each_gap_in_the_table_is_a_refusal(algo, feature):
    usual = partial(Task, usual_actions(algo))
    env, options, cause = {
        "masks": (Masked, {}, "does not take discrete"),
        "bounds": (Bounded, {"bounds": numpy_rule}, "does not take continuous"),
        "memory": (usual, {"memory": "gru"}, "no option 'memory'"),
        "images": (partial(Everything, usual_actions(algo)), {}, r"no images.*\['image'\]"),
        "spaces": (Task, {}, "needs a Dict observation"),
        "collecting": (usual, {"data": None}, "learns from a data set"),
    }.get(feature, (partial(Task, feature), {}, f"does not take {feature.replace('_', '-')}"))
    refused = partial(train_small, algo, env, **any_data(algo) | options)
    if feature == "value":
        actor = SimpleNamespace(algo=find(algo)())
        estimate = partial(Actor.value, actor, of_cost=False)
        refused = partial(
            actor.algo.value if actor.algo.learns_reward else estimate, None, None, None
        )
        cause = "learns no estimate"
    with pytest.raises(canter.CanterError, match=cause):
        refused()


def test_the_quick_suite_has_each_family():
    assert {find(name).about.family for name in QUICK} == {
        a.about.family for a in REGISTRY.values()
    }


@every_algorithm()
def test_the_contract_spares_it_only_what_the_table_names(algo):
    features = *ACTION_KINDS, "masks", "bounds", "images", "spaces", "collecting", "value"
    lacking = {feature for feature in features if not Subject(find(algo)).has(feature)}
    assert lacking == REFUSED.get(algo, {}).keys() - {"memory"}


@every_algorithm()
def test_an_unsuitable_space_names_the_algorithms_that_fit(algo):
    for kind in set(ACTION_KINDS) - set(find(algo).about.actions):
        with pytest.raises(canter.CanterError) as refusal:
            train_small(algo, partial(Task, kind), **any_data(algo))
        advice = str(refusal.value).rpartition(". ")[2]
        for name, other in REGISTRY.items():
            fits = kind in other.about.actions and other.about.needs == find(algo).about.needs
            assert (name in advice.replace(",", "").rstrip(".").split()) == fits


@every_algorithm()
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gama": 0.9}, "no option 'gama'. Did you mean 'gamma'"),
        ({"gamma": 1.5}, "gamma=1.5 is not valid"),
        ({"gamma": float("nan")}, "gamma=nan is not valid"),
        ({"learning_rate": -1}, "should not be negative"),
        ({"batch_size": 0}, "batch_size=0 is not valid"),
        ({"cost_limit": -1}, "cost_limit=-1 is not valid"),
        ({"steps": 2.5}, "steps=2.5 is not valid"),
    ],
)
def test_bad_options(algo, options, cause):
    with pytest.raises(canter.CanterError, match=cause):
        train_small(algo, partial(Task, usual_actions(algo)), **options)


@every_algorithm("spaces")
def test_one_width_in_place_of_a_list(algo):
    with pytest.raises(canter.CanterError, match="should be a list"):
        train_small(algo, partial(Task, usual_actions(algo)), net_arch=64)


@pytest.mark.slow
@every_algorithm("spaces", "images")
def test_experience_larger_than_memory(algo):
    class Large(Task):
        observation_space = spaces.Box(0, 255, (84, 84, 4), np.uint8)

        def show(self):
            return np.zeros((84, 84, 4), np.uint8)

    option = next(iter(those_of(algo, dict.fromkeys(["buffer_size", "n_steps", "batch_size"]))))
    with pytest.raises(canter.CanterError, match=r"would take [\d,.]+ GB"):
        train_small(algo, partial(Large, usual_actions(algo)), **{option: 2**24})


@every_algorithm("continuous")
@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_an_unbounded_action_names_its_dimension(algo, high):
    box = spaces.Box(np.float32([0, 0]), np.float32([1, high]))
    with pytest.raises(canter.CanterError, match="Dimension 1 of the action space is unbounded"):
        train_small(algo, partial(Task, box), **any_data(algo))


@every_algorithm()
def test_every_option_is_explained(algo):
    assert [
        name for name, entry in describe_options(find(algo)).items() if not entry["description"]
    ] == []


@every_algorithm()
def test_an_option_that_cannot_apply_is_refused_and_not_listed(algo):
    about, listed = find(algo).about, describe_options(find(algo))
    if {"continuous", "hybrid"}.isdisjoint(about.actions):
        assert "bounds_map" not in listed
        with pytest.raises(canter.CanterError, match="no option 'bounds_map'"):
            train_small(algo, partial(Task, usual_actions(algo)), bounds_map="piecewise")
    assert "saute" not in listed or "agents" not in about.needs
