import json
import os
import signal
import time

import gymnasium as gym
import pytest
from helpers import close_arrays, start_python, those_of

import canter
from canter.experiments.grid import Setting, read_seeds
from canter.experiments.job import Job
from canter.experiments.sweeps import batches
from canter.testing.jax_tasks import Drift
from canter.testing.subject import SMALL, checkpoint_of, same_arrays
from canter.testing.tasks import Faulty, Task

QUIET = {"steps": 192, "progress": False, "eval_every": 0, "preset": "none", "log_every": 64}
DQN, PPO = (those_of(algo, SMALL) | QUIET for algo in ("dqn", "ppo"))


def statuses(sweep):
    return [run.status for run in sweep.runs]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*render_modes")
def test_runs_on_cores_are_ordinary_and_a_failure_ends_only_its_own(tmp_path, monkeypatch):
    entry = gym.envs.registration.EnvSpec("OnlyHere-v0", Faulty)
    monkeypatch.setitem(gym.registry, entry.id, entry)
    grid, shared = {"env_kwargs.fault": ["exit", "raise", "none"]}, DQN | {"out": tmp_path / "s"}
    shared["env_kwargs"] = {"fault": "none", "at": 60}
    sweep = canter.sweep("dqn", entry.id, seeds=[3], grid=grid, jobs=2, **shared)
    assert statuses(sweep) == ["failed", "failed", "finished"]
    assert "exit code 7" in sweep.runs[0].error
    assert "the simulator fell over" in sweep.runs[1].error
    assert not sweep.interrupted

    good = sweep.runs[2]
    alone = canter.train("dqn", entry.id, seed=3, **shared | {"out": tmp_path / "alone"})
    assert good.path == tmp_path / "s" / "dqn-env_kwargs.fault=none-seed3"
    assert same_arrays(checkpoint_of(good.path), checkpoint_of(alone.path))
    assert (good.steps, good.return_mean, good.cost_mean) == (192, 0, 0)

    written = (good.path / "config.json").stat().st_mtime_ns
    again = canter.sweep("dqn", entry.id, seeds=3, grid={"env_kwargs.fault": ["none"]}, **shared)
    assert again.runs == [good]
    assert (good.path / "config.json").stat().st_mtime_ns == written
    with pytest.raises(canter.CanterError, match="begun with steps 192, and now it is 200"):
        canter.sweep("dqn", entry.id, **shared | {"steps": 200})
    with pytest.raises(canter.CanterError, match="repeat that command"):
        canter.resume(tmp_path / "s")


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, batch = [], batches.VmappedRuns
    monkeypatch.setattr(batches, "VmappedRuns", lambda runs: sizes.append(len(runs)) or batch(runs))
    return sizes


@pytest.mark.slow
def test_a_batch_matches_single_runs_and_outlives_a_nan(tmp_path, batch_sizes):
    grid, shared = {"learning_rate": [1e38, 1e-3, 3e-3]}, PPO | {"eval_every": 96}
    sweep = canter.sweep(
        "ppo", Drift(), seeds="0-1", grid=grid, parallel="batch", out=tmp_path / "s", **shared
    )
    assert batch_sizes == [6]
    assert statuses(sweep) == ["failed"] * 2 + ["finished"] * 4
    assert "NaN" in sweep.runs[0].error
    assert [entry["finished"] for entry in sweep.summary] == [0, 2, 2]

    last = sweep.runs[-1]
    alone = canter.train("ppo", Drift(), seed=1, learning_rate=3e-3, out=tmp_path / "a", **shared)
    assert close_arrays(checkpoint_of(last.path), checkpoint_of(alone.path))
    assert not close_arrays(checkpoint_of(last.path), checkpoint_of(sweep.runs[-2].path))
    rows = map(json.loads, (last.path / "metrics.jsonl").read_text().splitlines())
    assert list(rows) == [pytest.approx(row, rel=1e-3, abs=1e-4) for row in alone.metrics]
    assert json.loads((last.path / "config.json").read_text()) == alone.config
    assert {file.name for file in last.path.glob("[!e]*")} == {
        file.name for file in alone.path.glob("[!e]*")
    }


@pytest.mark.slow
def test_an_interrupted_batch_goes_on_bit_for_bit(tmp_path, batch_sizes):
    def interrupt(row, run):
        if row["step"] == 64 and run.config["seed"] == 0:
            os.kill(os.getpid(), signal.SIGINT)

    def sweep(out, **more):
        return canter.sweep("dqn", Drift(), seeds=[0, 1], parallel="batch", out=out, **DQN | more)

    stopped = sweep(tmp_path / "broken", callback=interrupt)
    assert stopped.interrupted
    assert [run.steps for run in stopped.runs] == [64, 64]
    resumed, unbroken = sweep(tmp_path / "broken"), sweep(tmp_path / "whole")
    assert batch_sizes == [2, 2, 2]
    for first, second in zip(resumed.runs, unbroken.runs, strict=True):
        assert same_arrays(checkpoint_of(first.path), checkpoint_of(second.path))
        assert len({(run.path / "metrics.jsonl").read_text() for run in (first, second)}) == 1


@pytest.mark.slow
def test_settings_that_compile_differently_are_not_stacked(batch_sizes):
    grid = {"activation_fn": ["relu", "tanh"], "gamma": [0.5, 0.9]}
    sweep = canter.sweep("dqn", Drift(), seeds=0, grid=grid, parallel="batch", **DQN)
    assert batch_sizes == [2, 2]
    assert statuses(sweep) == ["finished"] * 4
    assert sweep.path is sweep.runs[0].path is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "more"),
    [(signal.SIGINT, ()), (signal.SIGKILL, ()), (signal.SIGTERM, ("--ray-address", "local"))],
)
def test_a_stopped_command_saves_and_goes_on(number, more, tmp_path):
    (tmp_path / "hold.py").write_text(
        "import pathlib, time\n"
        "def slow(row, run):\n"
        "    if not pathlib.Path('hurry').exists():\n"
        "        pathlib.Path('training').touch()\n"
        "        time.sleep(1)\n"
    )
    command = "-m canter sweep dqn CartPole-v1 --seeds 0-1 --steps 1000 --jobs 1 --json".split()  # noqa: SIM905
    command += ["--callback", "hold:slow", "--set", "eval_every=0", "--set", "eval_episodes=1"]
    how = {"cwd": tmp_path, "variables": {"XLA_FLAGS": os.environ["XLA_FLAGS"]}}
    first = start_python(*command, *more, **how)
    while not (tmp_path / "training").exists():
        assert first.poll() is None, first.communicate()[1]
        time.sleep(0.1)
    first.send_signal(number)
    errors = first.communicate(timeout=120)[1]  # which also waits for the process of the run
    assert first.returncode == (-number if number == signal.SIGKILL else 130), errors
    (begun,) = tmp_path.glob("runs/*/*/")
    assert 0 < checkpoint_of(begun)["steps"][1] < 1000

    (tmp_path / "hurry").touch()
    out, errors = start_python(*command, *more, **how).communicate(timeout=300)
    runs = json.loads(out)["runs"]
    assert [(run["status"], run["steps"]) for run in runs] == [("finished", 1000)] * 2, errors
    assert len(list(begun.glob("events*"))) == 2  # resumed, and not begun again


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"grid": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"grid": {"gamma": [0.9, 2]}}, "dqn-gamma=2: gamma=2 is not valid"),
        ({"grid": {"gamma": 0.9}}, "list of values for gamma"),
        ({"grid": {"gamma": []}}, "gamma is empty"),
        ({"grid": {"gamma": [0.9, 0.9]}}, "0.9 twice"),
        ({"grid": {"gamma": [0.9]}, "gamma": 0.5}, "both set and varied"),
        ({"grid": {"batch_size": range(1, 10**9)}}, "at most 10,000 runs"),
        ({"seeds": "0-999999999999"}, "at most 10,000 runs"),
        ({"seeds": "3-1"}, "0,1,2 or 0-9"),
        ({"seeds": "0-2,1"}, "1 twice"),
        ({"seed": 1}, "in place of seed"),
        ({"algos": "dqn,sac"}, "sac: .*discrete"),
        ({"parallel": "batch"}, "compiled backend"),
        ({"bounds": "pendulum-stabilise"}, "bounds|pendulum-stabilize"),
    ],
)
def test_mistakes_are_refused_before_any_run(given, cause, tmp_path):
    with pytest.raises(canter.CanterError, match=cause):
        canter.sweep(**{"algos": "dqn", "env": Task, "out": tmp_path / "s"} | given)
    assert not (tmp_path / "s").exists()


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(canter.CanterError, match="already holds files"):
        canter.sweep("dqn", Task, out=tmp_path)


def test_a_machine_that_does_not_see_the_sweeps_folder_writes_no_run_of_its_own(tmp_path):
    result = Job.of({"algo": "dqn", "env": Task} | DQN, tmp_path / "unshared" / "dqn-seed0")()
    assert (result.status, "all machines share" in result.error) == ("failed", True)
    assert list(tmp_path.iterdir()) == []


def test_seeds_and_names():
    assert read_seeds("7, 0-2") == [7, 0, 1, 2]
    values = "../x", "..?x", "a" * 300, "a" * 301, [64, 64]
    names = [Setting("ppo", {"init": value}, {}).name(0) for value in values]
    assert len(set(names)) == len(values)
    assert all("/" not in name and len(name) < 150 for name in names)
