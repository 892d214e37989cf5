import json

import pytest

from canter.cli.inputs import split_values


@pytest.mark.slow
def test_a_sweep_prints_a_table_and_the_same_command_finds_it_again(canter_command, tmp_path):
    (tmp_path / "sweep.yaml").write_text("seeds: 0-1\ngrid: {Gamma: [0.9]}\nsteps: 64\n")
    command = "sweep", "ppo", "CartPole-v1", "--config", "sweep.yaml", "--parallel", "batch"
    command += "--grid", "Net-Arch=[4, 4]", "--set", "n_steps=4", "--set", "eval_episodes=1"
    status, out, _ = canter_command(*command)
    assert status == 0
    assert out.splitlines()[1].startswith("ppo gamma=0.9 net_arch=[4,4]    2 of 2")
    status, out, errors = canter_command(*command, "--json")
    result = json.loads(out)
    assert "2 of the 2 runs" in errors
    assert [run["options"] for run in result["runs"]] == [{"gamma": 0.9, "net_arch": [4, 4]}] * 2
    assert result["summary"][0]["return_max"] == max(run["return_mean"] for run in result["runs"])
    assert canter_command("eval", result["runs"][0]["path"], "--episodes", "1")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("sweep", "--grid", "gamma"), "KEY=VALUE"),
        (("sweep", "--grid", "gamma=0.9", "--grid", "Gamma=0.8"), "gamma=A,B"),
        (("sweep", "--seeds", "one"), "0,1,2 or 0-9"),
        (("sweep", "--parallel", "gpu"), "'batch' or 'cores'"),
        (("tune", "--search", "gamma=0.9"), "or a range"),
        (("tune", "--set", "seed=1"), "in place of seed"),
    ],
)
def test_mistakes(arguments, cause, canter_command):
    status, _, errors = canter_command(arguments[0], "ppo", "CartPole-v1", *arguments[1:])
    assert status == 2
    assert cause in errors


def test_values_split_outside_brackets():
    assert split_values('1, [2,3],{"a": (4,5)},') == ["1", "[2,3]", '{"a": (4,5)}']
