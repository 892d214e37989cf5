import optuna
import pytest
from helpers import those_of

import canter
from canter.cli.inputs import read_config
from canter.experiments.grid import Checker
from canter.experiments.job import Job
from canter.experiments.tuning.search import Choice, Range, read_space, usual_space
from canter.experiments.tuning.study import Study
from canter.experiments.tuning.trial import Attempt, Verdict
from canter.testing.subject import SMALL
from canter.testing.tasks import Follow, Task

DQN = those_of("dqn", SMALL) | {"steps": 400, "progress": False, "eval_episodes": 4}


def check_for(algo, env="CartPole-v1"):
    return lambda options: Checker()({"algo": algo, "env": env} | options)[0]


@pytest.mark.slow
def test_a_search_finds_what_learns_goes_on_and_writes_a_config(tmp_path):
    given = DQN | {"search": {"learning_rate": [0, 0.02]}, "seeds": [5, 6], "out": tmp_path}
    given |= {"gamma": 0.0, "jobs": 1}
    first = canter.tune("dqn", Follow, trials=2, **given)
    with (tmp_path / "study.log").open("a") as journal:
        journal.write('{"op_code": 4, "worker')  # as a kill would leave it
    tuning = canter.tune("dqn", Follow, trials=5, **given)
    assert tuning.trials[:2] == first.trials
    assert [trial.number for trial in tuning.trials] == [0, 1, 2, 3, 4]
    assert tuning.trials[0].options == {}
    assert {"learning_rate": 0} in [trial.options for trial in tuning.trials]
    assert tuning.best.options == {"learning_rate": 0.02}

    config = read_config(tuning.config_path)
    again = canter.train(**config, seed=5, progress=False)
    assert again.metrics[-1]["eval/return"] == tuning.best.returns[0]
    with pytest.raises(canter.CanterError, match="begun with seeds"):
        canter.tune("dqn", Follow, **given | {"seeds": 5})


def finished_trial(value):
    marks = dict.fromkeys(range(1, 21), value)
    return optuna.trial.create_trial(value=value, intermediate_values=marks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("others", "limit", "status", "marks"),
    [(99, None, "pruned", 4), (-99, None, "finished", 20), (-99, 0.5, "over_limit", 20)],
)
@pytest.mark.filterwarnings("ignore:.*cost.limit")
def test_a_trial_is_pruned_below_the_median_and_must_keep_the_limit(others, limit, status, marks):
    keywords = DQN | {"algo": "dqn", "env": Follow, "eval_every": 40, "cost_limit": limit}
    del keywords["progress"]
    job = Job.of(keywords)
    verdict = Attempt(job, [0, 1], limit, [finished_trial(others)] * 4)()
    assert (verdict.status, max(verdict.curve)) == (status, marks)


def test_a_trial_that_was_cut_short_is_asked_for_again(tmp_path):
    space = {"gamma": Range(0.1, 0.9, log=False), "net_arch": Choice({"[1]": [1], "[2]": [2]})}
    study = Study(optuna, tmp_path, space)
    study.tell(study.ask()[0], Verdict("finished", [1.0], [], {1: 0.0}))
    cut, options = study.ask()
    study = Study(optuna, tmp_path, space)
    again, same = study.ask()
    assert (again.number, same) == (cut.number, options)
    assert study.ask()[1] != options
    study.tell(again, Verdict("finished", [1.0], [], {1: 0.5}))
    assert study.best().options == options  # as high, and sooner


def test_ranges_take_the_type_of_their_option():
    search = {"gamma": "0..1", "batch_size": "log:16..1e3", "learning_rate": "LOG: 1e-4 .. 1e-2"}
    space = read_space(search, check_for("dqn"))
    assert list(map(str, space.values())) == ["0.0..1.0", "log:16..1000", "log:0.0001..0.01"]


@pytest.mark.parametrize(
    ("algo", "env", "has", "lacks"),
    [("ppo", "CartPole-v1", "ent_coef", "tau"), ("sac", "Pendulum-v1", "tau", "ent_coef")],
)
def test_the_usual_search_suits_the_algorithm_and_leaves_what_is_set(algo, env, has, lacks):
    check = check_for(algo, env)
    space = usual_space(check({}), {"gamma": 0.9}, check)
    assert {has, "learning_rate"} <= space.keys()
    assert not {lacks, "gamma"} & space.keys()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"search": {"gama": [0.9, 0.99]}}, "Did you mean 'gamma'"),
        ({"search": {"gamma": "0.5..2"}}, "gamma=2.0 is not valid"),
        ({"search": {"gamma": "0.9..0.5"}}, "must rise"),
        ({"search": {"gamma": "log:0..1"}}, "above 0"),
        ({"search": {"gamma": "a..b"}}, "two numbers"),
        ({"search": {"gamma": 0.9}}, "or a range"),
        ({"trials": 0}, "trials=0"),
        ({"trials": 10**6}, "at most 10,000"),
        ({"eval_every": 0}, "compares evaluations"),
    ],
)
def test_mistakes_are_refused_before_any_trial(given, cause, tmp_path):
    with pytest.raises(canter.CanterError, match=cause):
        canter.tune("dqn", Task, out=tmp_path / "t", **given)
    assert not (tmp_path / "t").exists()
