"""The manual builds, and each page's snippets run in order, with their runs cut short.

A snippet that cannot run here follows a comment `<!-- not run: why -->`.
"""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import TESTS, run_python

import canter
from canter.cli.inputs import read_config
from canter.cli.main import main
from canter.testing.logs import play

ROOT = TESTS.parent
SNIPPET = re.compile(r"(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))```")
PAGES = [p for p in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")) if "```" in p.read_text("utf-8")]

SHORT = {"steps": 40, "eval_every": 0, "eval_episodes": 1}
CUTS = {
    "train": SHORT,
    "resume": {"steps": 2100, "eval_every": 2100},
    "sweep": SHORT | {"seeds": [0], "parallel": "batch"},
    "tune": SHORT | {"eval_every": 40, "seeds": [0], "trials": 1},
    "evaluate": {"episodes": 1},
    "record": {"episodes": 2},
}


def write_log(name, env, **names):
    arrays = play(env, 500).arrays()
    columns = {f"obs_{i}": x for i, x in enumerate(arrays["observations"].T)}
    columns |= {f"action_{i}": x for i, x in enumerate(arrays["actions"].T)}
    columns |= {"reward": arrays["rewards"], "truncated": arrays["truncated"]}
    columns |= {"cost": arrays["costs"]} if arrays.get("costs") is not None else {}
    header = ",".join(names.get(column, column) for column in columns)
    np.savetxt(name, np.column_stack([*columns.values()]), "%g", ",", header=header, comments="")


def stored(name, path):
    shutil.copytree(TESTS / "stored" / "format-1" / name, path)


def playing(env, policy):
    env = gym.make(env)
    return {"env": env, "obs": env.reset()[0], "policy": policy}


def for_data():
    write_log("log.csv", "Pendulum-v1")
    write_log(
        "plant.csv", "Pendulum-v1", obs_0="level", obs_1="flow", action_0="valve", reward="profit"
    )
    stored("sac", "runs/demo")
    play("Pendulum-v1").save("more.data")
    arrays = play("PointCircle-v0").arrays()
    names = {"obs": "observations", "ended": "terminated", "cut": "truncated"}
    return arrays | {name: arrays[role] for name, role in names.items()}


def for_cost_limits():
    write_log("log.csv", "PointCircle-v0")
    return playing(
        "PointCircle-v0", canter.train("ppo", "PointCircle-v0", saute=True, cost_limit=25).policy
    )


def for_offline():
    write_log("log.csv", "Pendulum-v1")
    return playing(
        "Pendulum-v1", canter.train("dt", "Pendulum-v1", data="log.csv", out="runs/dt").policy
    )


def for_migrating():
    Path("mpe_ppo.yaml").write_text("episode_length: 25\nppo_epoch: 1\n")
    Path("ppo.yml").write_text("CartPole-v1:\n  n_timesteps: !!float 1e5\n  n_steps: 32\n")


def for_own_code():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)


# What a page takes the reader to have. It gives the names that its Python starts with.
GIVEN = {
    "cost-limits.md": for_cost_limits,
    "data.md": for_data,
    "deploying.md": lambda: stored("sac", "runs/demo") or stored("ppo", "runs/recurrent"),
    "environments.md": for_own_code,
    "extending.md": for_own_code,
    "migrating.md": for_migrating,
    "offline.md": for_offline,
    "ppo.md": lambda: stored("mappo", "runs/teacher"),
    "reports.md": lambda: stored("dqn", "runs/compare/dqn") or stored("sac", "runs/demo"),
    "scale.md": lambda: stored("dqn", "runs/big"),
}


def cut_short(call, cuts, *arguments, **keywords):
    return call(*arguments, **keywords | cuts)


def run_command(line, monkeypatch):
    words = shlex.split(line, comments=True)
    if "=" in words[0]:  # JAX reads its variables once
        variables, words = dict([words[0].split("=")]), [*words[1:], "--steps", "40"]
        result = run_python("-m", *words, variables=variables)
        assert result.returncode == 0, result.stderr
        return
    assert words[0] == "canter"
    monkeypatch.setattr(sys, "argv", words)
    with pytest.raises(SystemExit) as end:
        main()
    assert not end.value.code, line


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    for name, cuts in CUTS.items():
        monkeypatch.setattr(canter, name, partial(cut_short, getattr(canter, name), cuts))
    names = {"canter": canter, "__name__": "__snippet__"} | (GIVEN.get(page.name, dict)() or {})
    for excuse, language, code in SNIPPET.findall(page.read_text("utf-8")):
        if excuse or language == "text":
            continue
        if language == "python":
            exec(compile(code, page.name, "exec", dont_inherit=True), names)
        elif language == "sh":
            for line in code.splitlines():
                run_command(line, monkeypatch)
        else:
            Path(f"config.{language}").write_text(code)
            canter.train("sac", **read_config(Path(f"config.{language}")))


@pytest.mark.slow
def test_the_site_builds_with_every_link_and_every_public_name(tmp_path):
    result = run_python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    reference = (tmp_path / "reference.html").read_text("utf-8")
    public = [f"canter.{name}" for name in canter.__all__ if name not in ("agent", "algos")]
    public += [f"canter.agent.{name}" for name in canter.agent.__all__]
    assert [name for name in public if f'id="{name}"' not in reference] == []
