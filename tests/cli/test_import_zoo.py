import json

import numpy as np
import pytest
from logs import SHARED, needs_shared_data

import canter
from canter.algos.registry import find
from canter.cli.importers.zoo import SHARED as ALGORITHMS
from canter.cli.importers.zoo import read_entry, translate
from canter.cli.inputs import read_config, read_file

FILE = """
default:
  n_timesteps: !!float 2e3
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
Acrobot-v0: &shared
  n_timesteps: !!float 64
  n_steps: 32
  learning_rate: lin_7e-4
  normalize: "{'norm_obs': False}"
  policy_kwargs: "dict(activation_fn=nn.ReLU,
                       net_arch=dict(pi=[8], vf=[8]))"
CartPole-v1:
  <<: *shared
  gamma: 0.9
  use_sde: True
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "ppo.yml").write_text(FILE)
    return path


@pytest.mark.slow
def test_the_command_writes_a_config_that_trains(canter_command, file):
    arguments = "zoo", str(file), "ppo", "CartPole-v1", "--out", "c.yaml"
    status, out, err = canter_command("import-config", *arguments)
    config = read_config(file.with_name("c.yaml"))
    assert (status, json.loads(out)) == (0, config)
    assert err.startswith("Warning: use_sde: left out")
    expected = {"steps": 64, "gamma": 0.9, "net_arch": [8], "activation_fn": "relu", "n_envs": 1}
    expected |= {"learning_rate": {"kind": "linear", "start": 7e-4, "end": 0}, "batch_size": 64}
    assert (expected | {"norm_obs": False, "norm_reward": True}).items() <= config.items()
    assert canter.train(**config, eval_every=0, progress=False).updates == 20


@pytest.mark.parametrize(
    ("env", "entry", "note"),
    [
        ("cartpole-v1", "CartPole-v1", ""),
        ("ALE/Pong-v5", "atari", ""),
        ("Acrobot-v1", "Acrobot-v0", "so this is its 'Acrobot-v0'"),
        ("CartPoll-v1", "default", "Did you mean 'CartPole-v1'"),
    ],
)
def test_which_entry_is_taken(file, env, entry, note):
    found, notes = read_entry(file, env)
    assert (found, bool(notes)) == (read_file(file)[entry], bool(note))
    assert note in "".join(notes)


@pytest.mark.parametrize(
    ("algo", "entry", "expected"),
    [
        ("dqn", {}, {"double_q": False, "target_update_interval": 10_000, "learning_starts": 100}),
        (
            "dqn",
            {"exploration_fraction": 0.2, "exploration_final_eps": 0.07},
            {"epsilon": {"kind": "linear", "start": 1, "end": 0.07, "fraction": 0.2}},
        ),
        (
            "sac",
            {"train_freq": [1, "episode"], "n_steps": 3},
            {"train_freq": "episode", "return_steps": 3},
        ),
        ("sac", {"ent_coef": "auto_0.1"}, {"ent_coef": "auto", "ent_coef_init": 0.1}),
        ("td3", {}, {"action_noise": 0, "net_arch": [400, 300]}),
        ("td3", {"noise_type": "normal", "noise_std": 0.3}, {"action_noise": 0.3}),
        ("tqc", {"policy_kwargs": "dict(n_critics=5)", "use_sde": False}, {"n_critics": 5}),
    ],
)
def test_settings_with_an_equivalent(algo, entry, expected):
    config, notes = translate(entry, algo, "Task-v0")
    assert (expected.items() <= config.items(), notes) == (True, [])


def test_ornstein_uhlenbeck_noise_keeps_its_steps():
    config, _ = translate({"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}, "td3", "Task-v0")
    kept = config["noise_correlation"]
    assert kept == pytest.approx(1 - 0.15 * 0.01)
    assert config["action_noise"] * np.sqrt(1 - kept**2) == pytest.approx(0.5 * 0.1, rel=1e-4)


def test_a_game(file):
    config, (note,) = translate(read_entry(file, "atari")[0], "dqn", "atari")
    assert {"preprocess": "atari", "clip_reward": 1, "net_arch": []}.items() <= config.items()
    assert ("env" in config, "lost life" in note) == (False, True)


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"replay_buffer_class": "HerReplayBuffer"}, "replay_buffer_class"),
        ({"env_wrapper": [{"a.FrameSkip": {"skip": 2}}]}, "FrameSkip"),
        ({"normalize": "dict(clip_obs=5)"}, "normalize.clip_obs"),
        ({"policy_kwargs": "dict(log_std_init=-3)"}, "policy_kwargs.log_std_init"),
        ({"policy_kwargs": "dict(activation_fn=th.nn.Mish)"}, "no mish"),
        ({"train_freq": [2, "episode"]}, "not every 2"),
        ({"target_update_interval": 4}, "target_update_interval"),
    ],
)
def test_what_has_no_equivalent_is_named(entry, named):
    (note,) = translate(entry, "sac", "Task-v0").notes
    assert named in note


@pytest.mark.parametrize("key", ["policy_kwargs", "normalize"])
@pytest.mark.parametrize(
    "form", ["{}", "dict(net_arch={})", "dict(**{})", "[x for x in {}]", "{}.name"]
)
def test_nothing_is_evaluated(key, form, tmp_path):
    code = form.format(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(canter.CanterError, match="nothing in a file is evaluated"):
        translate({key: code}, "ppo", "Task-v0")
    assert not (tmp_path / "ran").exists()


def test_an_empty_file_is_called_so(tmp_path):
    (tmp_path / "ppo.yml").touch()
    with pytest.raises(canter.CanterError, match="is empty"):
        read_entry(tmp_path / "ppo.yml", "Task-v0")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_defaults_of_each_algorithm_convert(algo):
    assert translate({}, algo, "Task-v0").config["steps"] == 10**6


@needs_shared_data
@pytest.mark.parametrize("algo", ["dqn", "ppo", "sac", "td3"])
def test_every_setting_of_the_real_files_is_carried_over_or_named(algo):
    renamed = {"n_timesteps", "policy", "policy_kwargs", "normalize", "optimize_memory_usage"}
    renamed |= {"exploration_fraction", "exploration_final_eps", "noise_type", "noise_std"}
    for env, entry in read_file(SHARED / "zoo" / f"{algo}.yml").items():
        config, notes = translate(entry, algo, env)
        named = {note.partition(":")[0] for note in notes} | (
            {"frame_stack"} if env == "atari" else set()
        )
        assert entry.keys() <= config.keys() | named | renamed
        assert config["steps"] == entry["n_timesteps"]


@pytest.mark.parametrize(
    ("algo", "entry", "expected"),
    [
        ("dqn", {}, {"huber_delta": 1, "return_steps": 1, "norm_obs": False, "norm_reward": False}),
        ("dqn", {"normalize": True}, {"huber_delta": {"normalized": 1}}),
        ("td3", {}, {"output_penalty": 0, "action_noise": 0, "tau": 0.005}),
        ("sac", {}, {"ent_coef_init": 1, "learning_rate": 3e-4, "net_arch": [256, 256]}),
        ("sac", {"normalize": True, "ent_coef": 0.1}, {"ent_coef": {"normalized": 0.1}}),
        ("sac", {"policy_kwargs": "dict(net_arch=dict(pi=[8], qf=[16]))"}, {"critic_arch": [16]}),
        ("ppo", {"target_kl": 0.01}, {"target_kl": 0.01, "log_std_init": 0, "huber_delta": None}),
    ],
)
def test_an_entry_has_sb3s_settings_where_canters_defaults_differ(algo, entry, expected):
    config, notes = translate(entry, algo, "default")
    options = {k: v for k, v in config.items() if k not in ("algo", "preset", "steps")}
    assert notes == []
    assert expected.items() <= find(algo)(**options).model_dump(mode="json").items()
