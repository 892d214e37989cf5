"""Canter writes where it was told to, over nothing but its own files, and for whoever may read."""

import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import TESTS, train_small
from logs import bandit

import canter
from canter.system import files
from canter.testing.tasks import Task

STORED = TESTS / "stored" / "format-1"


@pytest.mark.slow
def test_an_environment_that_changes_the_folder_moves_no_path(tmp_path, monkeypatch):
    def wandering():
        os.chdir(tmp_path / "simulator")
        return Task("continuous")

    (tmp_path / "simulator").mkdir()
    monkeypatch.chdir(tmp_path)
    canter.record(train_small("td3", wandering).policy, wandering, episodes=3).save("log")
    run = train_small("bc", wandering, data="log", out="runs/one", steps=2)
    assert (run.path, Path.cwd()) == (tmp_path / "runs" / "one", tmp_path)
    assert canter.resume("runs/one", env=wandering, steps=4).steps == 4
    assert list((tmp_path / "simulator").iterdir()) == []


@pytest.mark.parametrize("kind", ["data set", "policy"])
def test_saving_replaces_only_the_same_kind_unless_told_to(kind, tmp_path):
    made = {"data set": bandit(np.zeros(9), np.zeros(9)), "policy": canter.load(STORED / "dqn")}
    own, (other,) = made.pop(kind), made.values()
    (text := tmp_path / "log.csv").write_text("mine")
    other.save(tmp_path / "other")
    for path in (text, tmp_path / "other"):
        before = path.read_bytes()
        with pytest.raises(canter.CanterError, match=f"is not one of Canter's {kind}s"):
            own.save(path)
        assert path.read_bytes() == before
        own.save(path, overwrite=True)
        own.save(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *(
            (name, "not Canter's")
            for name in ("config.json", "metrics.jsonl", "report.html", "best.safetensors")
        ),
        ("sweep.json", "the folder of a sweep"),
        ("tune.json", "the folder of a search"),
    ],
)
def test_overwriting_a_run_replaces_no_other_file(name, cause, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(canter.CanterError, match=cause):
        train_small("dqn", Task, out=tmp_path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_search_does_not_replace_a_users_best_yaml(tmp_path):
    (tmp_path / "best.yaml").write_text("mine")
    with pytest.raises(canter.CanterError, match="not Canter's"):
        canter.tune("dqn", Task, out=tmp_path, overwrite=True)
    assert (tmp_path / "best.yaml").read_text() == "mine"


def test_the_next_save_removes_what_a_killed_one_left(tmp_path, monkeypatch):
    def killed(tensors, path, metadata):
        path.with_name(".tmpA1b2").write_bytes(b"half of it")
        monkeypatch.setattr(files.shutil, "rmtree", lambda *_, **__: None)
        raise SystemExit

    policy = canter.load(STORED / "dqn")
    monkeypatch.setattr(files.safetensors.numpy, "save_file", killed)
    with pytest.raises(SystemExit):
        policy.save(tmp_path / "policy")
    assert list(tmp_path.rglob(".tmp*"))
    monkeypatch.undo()
    policy.save(tmp_path / "policy")
    assert list(tmp_path.rglob("*")) == [tmp_path / "policy"]


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_a_file_has_the_umasks_mode(umask, mode, tmp_path):
    before = os.umask(umask)
    try:
        canter.load(STORED / "dqn").save(tmp_path / "policy")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "policy").stat().st_mode) == mode


def test_a_policy_that_may_not_be_read_is_not_called_missing(monkeypatch):
    def denied(*arguments, **keywords):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", denied)  # the tests may well run as root
    with pytest.raises(canter.CanterError, match=r"Cannot read .* Permission denied"):
        canter.load(STORED / "dqn")


def test_a_model_of_stable_baselines_is_called_that(tmp_path):
    with zipfile.ZipFile(tmp_path / "ppo.zip", "w") as archive:
        archive.writestr("_stable_baselines3_version", "2.9.2")
    with pytest.raises(canter.CanterError, match=r"Stable-Baselines3 model.*clone that with bc"):
        canter.load(tmp_path / "ppo.zip")
