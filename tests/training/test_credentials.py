"""A credential is stored and shown nowhere, and is asked for again."""

import json
import shutil

import pytest
from helpers import TESTS, train_small

import canter
from canter.core.credentials import MARKER, redacted
from canter.testing.tasks import Task

KEY = "correct-horse-42"
SECRET = {"api_key": KEY, "region": "north"}


class Remote(Task):
    def __init__(self, api_key, region):
        assert api_key == KEY, f"{api_key} is not accepted"
        super().__init__()


def leaks(folder):
    found = [file for file in folder.rglob("*") if file.is_file()]
    assert found
    return [file for file in found if KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    "keywords",
    [
        *(
            {name: "hunter22"}
            for name in ("apiKey", "API-KEY", "db_password", "token", "client_secret")
        ),
        {"password": 12345678},
        {"api_key": 8812345678901},
        {"db_pw": "hunter22"},
        {"command": "sim --password hunter22"},
        {"settings": '{"api_key": "hunter22"}'},
        {"url": "https://a1b2c3d4e5f6a7b8c9d0@plant.test/x"},
        {"auth": ("me", "hunter22")},
        {"openai_key": "a1b2c3d4e5f6a7b8c9d0e1f2"},
        {"url": "postgres://me:hunter22@db/plant"},
        {"url": "https://plant.test/v1?site=3&access_token=hunter22"},
    ],
)
def test_what_counts_as_a_credential(keywords):
    hidden = dict.fromkeys(keywords, MARKER)
    assert redacted(keywords | {"nested": [keywords]}) == hidden | {"nested": [hidden]}


def test_what_does_not():
    plain = {"max_tokens": 5, "obs_key": "state", "pad_token": "<pad>", "has_password": True}
    plain |= {"passengers": "many", "token_file": "a.txt", "url": "https://plant.test:80/v1?a=b"}
    plain |= {"token": "ETH", "mountain_pass": "stelvio", "auth": "none", "password_length": 4}
    assert redacted(plain) == plain


def test_one_that_follows_its_name_in_a_list():
    given = [["sim", "--api-key", "hunter22"], ["Authorization", "Token hunter22"]]
    assert redacted(given) == [["sim", "--api-key", MARKER], ["Authorization", MARKER]]


def test_a_run_holds_none_and_asks_for_it_again(tmp_path):
    run = train_small("dqn", Remote, env_kwargs=SECRET, out=tmp_path / "run", eval_every=64)
    run.policy.save(tmp_path / "policy")
    assert canter.evaluate(run.policy, Remote).lengths[0] == 5
    asked = r"api_key was not stored, as it holds a credential.*--env-arg api_key="
    with pytest.raises(canter.CanterError, match=asked):
        canter.evaluate(canter.load(run.path), Remote)
    with pytest.raises(canter.CanterError, match=asked):
        canter.resume(run.path, env=Remote)
    run = canter.resume(run.path, env=Remote, env_kwargs={"api_key": KEY}, steps=256)
    assert (run.config["env_kwargs"], run.config["changes"]) == (redacted(SECRET), [])
    canter.report(run, out=tmp_path / "report.html")
    assert leaks(tmp_path) == []


def test_no_message_shows_one():
    assert KEY not in str(canter.check(Remote, env_kwargs=SECRET, steps=5))
    with pytest.raises(canter.CanterError, match=f"{MARKER} is not accepted") as failure:
        canter.check(Remote, env_kwargs=SECRET | {"api_key": "battery-staple"})
    assert "battery-staple" not in str(failure.value.__cause__)
    with pytest.raises(canter.CanterError, match="cannot be varied"):
        canter.sweep("dqn", Remote, grid={"env_kwargs.api_key": ["a", "b"]})


def test_a_report_hides_one_that_format_1_stored(tmp_path):
    folder = shutil.copytree(TESTS / "stored" / "format-1" / "dqn", tmp_path / "run")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"env_kwargs": SECRET}))
    report = canter.report(folder)
    assert ("north" in report.html, KEY in report.html + str(report)) == (True, False)


@pytest.mark.slow
def test_neither_a_sweep_nor_a_search_holds_one(tmp_path):
    def remote(api_key, region):
        return Task()

    small = {"env_kwargs": SECRET, "steps": 40, "learning_starts": 8, "net_arch": [4], "seeds": [0]}
    assert not canter.sweep("dqn", remote, out=tmp_path / "sweep", **small).failed
    assert canter.tune("dqn", remote, trials=1, out=tmp_path / "tune", **small).config_path
    assert leaks(tmp_path) == []
