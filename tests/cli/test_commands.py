import json
import signal
import time

import pytest
from helpers import run_python, start_python

from canter.algos.registry import REGISTRY
from canter.system.files import read_arrays
from canter.testing.subject import same_arrays

SMALL = ["--preset", "none", "--set", "learning_starts=40", "--set", "net_arch=[16]"]


def test_train_resume_and_eval(canter_command, tmp_path):
    status, out, _ = canter_command("train", "dqn", "CartPole-v1", "--steps=2e2", "--json", *SMALL)
    summary = json.loads(out)
    (folder,) = (tmp_path / "runs").iterdir()
    assert (status, tmp_path / summary.pop("path")) == (0, folder)
    assert 0 < summary.pop("compile_seconds") < summary.pop("seconds")
    assert summary.pop("steps_per_second") > 0
    assert summary.pop("return_mean") >= 8
    assert summary.pop("cost_mean") is summary.pop("within_limit") is None
    assert isinstance(summary.pop("warnings"), list)
    assert summary == {"steps": 200, "updates": 40, "backend": "compiled"}

    status, out, err = canter_command("resume", str(folder), "--steps", "400")
    assert status == 0
    assert "at step 200 of 400" in err
    assert "after 400 steps" in out

    status, out, _ = canter_command("eval", str(folder), "--episodes=3", "--which=best", "--json")
    assert (status, len(json.loads(out)["returns"])) == (0, 3)
    status, _, err = canter_command("eval", str(folder), "--set", "epsilon=2")
    assert (status, "epsilon=2 is not valid" in err) == (2, True)


@pytest.mark.slow
def test_an_environment_in_the_current_folder(canter_command, tmp_path):
    (tmp_path / "my_task.py").write_text(
        "import gymnasium, tasks\n"
        "print('importing')\n"
        "class Pays(tasks.Counter):\n"
        "    def __init__(self, pay): super().__init__(); self.pay = pay\n"
        "    def move(self, action): return self.pay, *super().move(action)[1:]\n"
        "gymnasium.register('Pays-v0', Pays, kwargs={'pay': 5})\n"
    )
    flags = ["--steps=100", "--out=run", "--env-arg", "pay=2", "--set", "eval_every=0", "--json"]
    summary = json.loads(canter_command("train", "dqn", "my_task:Pays", *flags, *SMALL)[1])
    assert (summary["return_mean"], summary["cost_mean"]) == (6, 6)
    status, _, err = canter_command("eval", "run")
    assert status == 2
    assert "--trust" in err
    assert "return 6 " in canter_command("eval", "run", "--trust")[1]
    assert "return 15 " in canter_command("eval", "run", "my_task:Pays-v0")[1]


def test_flags_win_over_set_over_the_file_and_a_runs_config_repeats_it(canter_command, tmp_path):
    (tmp_path / "c.yaml").write_text("env: CartPole-v1\nsteps: 5\nseed: 1\ngamma: 0.5\ntau: 0.5\n")
    flags = ["--config=c.yaml", "--set=gamma=0.9", "--set=steps=7", "--steps=100", "--out=a"]
    canter_command("train", "dqn", *flags, *SMALL)
    config = json.loads((tmp_path / "a/config.json").read_text())
    assert [config[name] for name in ("steps", "seed", "gamma", "tau")] == [100, 1, 0.9, 0.5]
    canter_command("train", "dqn", "--config=a/config.json", "--out=b")
    first, second = (read_arrays(tmp_path / name / "latest.safetensors", "") for name in "ab")
    assert same_arrays(first, second)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train dqm CartPole-v1", "Did you mean 'dqn'"),
        ("train dqn", "needs an environment"),
        ("train dqn Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("train dqn Pendulum-v1", "These do: a2c, bdq, crossq, d4pg, ddpg, "),
        ("train dqn CartPole-v1 --steps many", "steps='many' is not valid"),
        ("train dqn CartPole-v1 --set gamma", "--set takes KEY=VALUE"),
        ("train dqn CartPole-v1 --set overwrite=maybe", "overwrite='maybe' is not valid"),
        ("train dqn CartPole-v1 --set preset=[1]", "There is no preset"),
        ("train dqn CartPole-v1 --env-arg gravity=3", "unexpected keyword argument 'gravity'"),
        ("train dqn CartPole-v1 --backend gpu", "no backend 'gpu'"),
        ("train dqn FrozenLake-v1 --backend compiled", "needs a canter.JaxEnv"),
        ("train dqn CartPole-v1 --config absent.toml", "No such file"),
        ("train dqn CartPole-v1 --callback tasks:absent", "tasks has no 'absent'"),
        ("train dqn CartPole-v1 --stepz 5", "No such option"),
        ("resume nowhere", "not a run folder"),
        ("resume nowhere --which best", "--init"),
        ("resume nowhere --set gamma=0.5", "resume has no option 'gamma'"),
        ("eval nowhere", "There is no policy at"),
        ("train r2d2_collect_traj CartPole-v1", "canter record"),
        ("train offppo_collect_traj_command", "canter record"),
        ("train bc CartPole-v1", "Give one as data= (or --data)"),
        ("train bc --data absent.csv", "Cannot read absent.csv: No such file"),
        ("train a2c CartPole-v1 --data any.csv", "takes no data"),
        ("train ppo_lag CartPole-v1", "needs cost_limit"),
        ("train ppo_lag CartPole-v1 --cost-limit 5", "reported no cost"),
        ("data any.csv --endings never", "endings='never' is not valid"),
        ("data any.csv --column rewards", "--column takes KEY=VALUE"),
        ("record nowhere --episodes 1 --out x --format minari", "such as my-data-v0"),
        ("list dqm", "Did you mean 'dqn'"),
    ],
)
def test_a_mistake_exits_with_2_and_leaves_nothing(canter_command, tmp_path, arguments, cause):
    status, out, err = canter_command(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in err
    assert list(tmp_path.iterdir()) == []


def test_list(canter_command):
    entries = {entry["name"]: entry for entry in json.loads(canter_command("list", "--json")[1])}
    assert entries.keys() == {*REGISTRY, "r2d2_collect_traj", "offppo_collect_traj"}
    assert entries["bcq_lag"]["needs"] == ["data", "cost"]
    assert entries["sac"] == {
        "name": "sac",
        "aliases": ["sac_command"],
        "family": "control",
        "paper": "Haarnoja et al. 2018",
        "actions": ["continuous"],
        "needs": [],
    }
    assert "pendulum-avoid" in canter_command("list")[1]
    assert "Discount factor" in canter_command("list", "ppo")[1]


def test_help_does_not_load_jax():
    result = run_python("-X", "importtime", "-m", "canter", "--help")
    assert "resume" in result.stdout
    assert "typer" in result.stderr
    assert "jax" not in result.stderr


@pytest.mark.slow
def test_a_run_that_is_killed_and_interrupted_ends_as_an_unbroken_one(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    train = ["train", "dqn", "CartPole-v1", "--steps=100000", *SMALL, "--no-progress"]
    train += ["--set=checkpoint_every=3000", "--set=log_every=500", "--set=eval_episodes=1"]
    assert run_python("-m", "canter", *train, "--out=whole").returncode == 0

    metrics = tmp_path / "broken/metrics.jsonl"
    for arguments, rows, sent, status in [
        ([*train, "--out=broken"], 20, signal.SIGKILL, -signal.SIGKILL),
        (["resume", "broken"], 60, signal.SIGINT, 130),
    ]:
        process = start_python("-m", "canter", *arguments)
        while not metrics.exists() or metrics.read_bytes().count(b"\n") < rows:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(sent)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status

    assert run_python("-m", "canter", "resume", "broken").returncode == 0
    ends = (read_arrays(tmp_path / n / "checkpoint.safetensors", "") for n in ("whole", "broken"))
    assert same_arrays(*ends)
    assert metrics.read_text() == (tmp_path / "whole/metrics.jsonl").read_text()
