import os
from functools import partial

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from helpers import run_python, train_small

import canter
from canter.envs.factory import EnvFactory
from canter.system.files import read_arrays
from canter.testing.subject import same_arrays, weights
from canter.testing.tasks import Faulty, Masked, Task


def living_workers():
    return [p for p in psutil.Process().children() if "canter.envs.workers" in str(p.cmdline())]


@pytest.fixture(autouse=True)
def _no_worker_remains():
    yield
    assert living_workers() == []


def test_workers_change_nothing_and_the_copies_differ(tmp_path):
    env = partial(Masked, "multi_discrete", "obs")
    here = train_small("dqn", env, n_envs=4)
    apart = train_small("dqn", env, n_envs=4, workers=3, out=tmp_path)
    assert same_arrays(weights(here.policy), weights(apart.policy))
    actions = read_arrays(tmp_path / "checkpoint.safetensors", "checkpoint")["replay.steps.action"]
    assert len(np.unique(actions[:40].reshape(10, 4, 2), axis=1)[0]) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", r"(?s)Worker \d: Environment \d raised.*Traceback.*fell over"),
        ("exit", r"Worker \d died with the exit code 7"),
        ("hang", r"Worker \d gave no answer in 1 s"),
    ],
)
def test_a_worker_that_fails_is_named_and_the_run_is_saved(fault, cause, tmp_path, capfd):
    env = partial(Faulty, fault, at=15, copy=2, of=4)
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", env, n_envs=4, workers=4, out=tmp_path, worker_timeout=1)
    assert fault != "hang" or "tasks.py" in capfd.readouterr().err
    assert weights(canter.load(tmp_path))["steps"].tolist() == [0, 56]


def test_a_constructor_that_fails_in_a_worker():
    def make(parent=os.getpid()):  # noqa: B008
        assert os.getpid() == parent, "no licence here"
        return Task()

    with pytest.raises(canter.CanterError, match=r"Worker 0: Making .* no licence here"):
        train_small("dqn", make, workers=2)


def test_closing_twice_with_a_large_reply_unread():
    class Large(Task):
        observation_space = spaces.Box(0, 1, (10**6,))

        def show(self):
            return np.zeros(10**6, np.float32)

    with EnvFactory(Large) as factory:
        vec_env = factory.vec_env(2, workers=2)
        processes = [worker.process for worker in vec_env._workers]
        for worker in vec_env._workers:
            worker.send(("reset", 0))
        vec_env.close()
    assert [process.returncode for process in processes] == [0, 0]


@pytest.mark.slow
def test_a_script_needs_no_guard_and_may_define_an_environment_that_prints(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from helpers import train_small\n"
        "from canter.testing.tasks import Task\n"
        "class Chatty(Task):\n"
        "    def start(self): print('new episode')\n"
        "print(train_small('dqn', Chatty, workers=2).steps)\n"
    )
    result = run_python(script)
    assert result.stdout == "192\n"
    assert "new episode" in result.stderr
