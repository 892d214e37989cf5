import json

import pytest
from helpers import run_python

import canter
from canter.cli.importers.openrl import read_openrl, translate
from canter.cli.importing import import_config
from canter.cli.inputs import read_config


def translated(algo=None, data=None, **given):
    return translate(given, algo, data)


def test_an_empty_file_has_openrls_defaults_and_suits_one_agent_or_a_team():
    config, notes = translated()
    assert notes == []
    expected = {"n_steps": 200, "n_minibatches": 1, "vf_coef": 0.25, "value_norm": "running"}
    expected |= {"clip_range_vf": 0.2, "huber_delta": 10, "max_grad_norm": 10, "preset": "none"}
    assert expected.items() <= config.items()
    options = {name: value for name, value in config.items() if name not in ("preset", "seed")}
    assert canter.algos.PPO(**options).n_epochs == canter.algos.MAPPO(**options).n_epochs == 10


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"critic_lr": 1e-3, "opti_eps": 1e-6}, {"critic_learning_rate": 1e-3, "adam_eps": 1e-6}),
        ({"clip_param": 0.1}, {"clip_range": 0.1, "clip_range_vf": 0.1}),
        ({"ppo_epoch": 5, "num_mini_batch": 4}, {"n_minibatches": 4, "value_norm_rate": 2e-4}),
        ({"use_recurrent_policy": True, "data_chunk_length": 8}, {"sequence_length": 8}),
        ({"use_naive_recurrent_policy": True}, {"memory": "gru", "sequence_length": 200}),
        (
            {"use_naive_recurrent_policy": True, "use_recurrent_policy": True},
            {"sequence_length": 2},
        ),
        ({"use_policy_vhead": True, "policy_value_loss_coef": 1}, {"policy_vf_coef": 0.5}),
        ({"use_max_grad_norm": False}, {"max_grad_norm": None}),
        ({"use_clipped_value_loss": "false"}, {"clip_range_vf": None}),
        ({"use_huber_loss": False}, {"huber_delta": None}),
        ({"use_popart": True}, {"value_norm": "popart"}),
        ({"use_valuenorm": False}, {"value_norm": None}),
        ({"use_amp": True}, {"precision": "bfloat16"}),
        ({"dual_clip_ppo": True, "dual_clip_coeff": 2}, {"dual_clip": 2}),
        ({"use_value_active_masks": False}, {"algo": "mappo", "value_active_masks": False}),
        ({"use_policy_active_masks": False}, {"policy_active_masks": False}),
        ({"use_joint_action_loss": True}, {"algo": "jrpo"}),
        ({"dec_actor": True}, {"algo": "mat", "decentralized": True, "share_parameters": False}),
        ({"bc_epoch": 3, "data": "demos"}, {"bc_epochs": 3, "data": "demos"}),
    ],
)
def test_each_option(given, expected):
    config, notes = translated(**given)
    assert ({name: config[name] for name in expected}, notes) == (expected, [])


@pytest.mark.parametrize(
    ("given", "note"),
    [
        ({"mini_batch_size": 50, "num_mini_batch": 2}, "num_mini_batch wins"),
        ({"world_size": 2}, "world_size: left out"),
        ({"wandb_entity": "lab"}, "wandb_entity: left out"),
        ({"clip_parm": 0.1}, "Did you mean 'clip_param'"),
        ({"bc_epoch": 2}, "needs demonstrations"),
        ({"use_recurrent_policy": True, "episode_length": 25}, "data_chunk_length: raised to 5"),
        ({"algo": "ppo", "use_value_active_masks": False}, "is for teams"),
        ({"algo": "mappo", "dec_actor": True}, "dec_actor: left out"),
    ],
)
def test_what_cannot_be_translated_is_named(given, note):
    (found,) = translated(**given).notes
    assert note in found


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"use_popart": True, "use_valuenorm": True}, "exclude each other"),
        ({"ppo_epoch": "many"}, "ppo_epoch='many' is not valid"),
        ({"algo": "dqn"}, "go with .*mappo"),
    ],
)
def test_refusals(given, cause):
    with pytest.raises(canter.CanterError, match=cause):
        translated(**given)


def test_a_minibatch_size_applies_without_a_count():
    config, (note,) = translated(mini_batch_size=50)
    assert (config["batch_size"], "n_minibatches" in config) == (50, False)
    assert "steps of the environment" in note


def test_globals_are_filled_in_and_never_evaluated(tmp_path):
    file = tmp_path / "ppo.yaml"
    file.write_text("globals:\n  rate: 7e-4\nlr: {{ rate }}\nrun_dir: '{{ 7 * 7 }}'\n")
    assert read_openrl(file) == {"lr": 7e-4, "run_dir": "{{ 7 * 7 }}"}
    file.write_text("lr: {{ rate }}\n")
    with pytest.raises(canter.CanterError, match="refers to 'rate'"):
        read_openrl(file)


@pytest.mark.slow
def test_the_command_writes_a_config_that_trains(tmp_path):
    file, out = tmp_path / "mpe.yaml", tmp_path / "canter.yaml"
    file.write_text("episode_length: 5\nppo_epoch: 1\nhidden_size: 8\nlog_interval: 10\n")
    arguments = "openrl", file, "mappo", "mpe/simple_spread-v4", "--out", out
    result = run_python("-m", "canter", "import-config", *arguments)
    assert (result.returncode, json.loads(result.stdout)) == (0, read_config(out))
    assert "log_interval" in result.stderr
    assert canter.train(**read_config(out), steps=80, eval_every=0, progress=False).updates == 2
    with pytest.raises(canter.CanterError, match="exists"):
        import_config("openrl", file, None, None, None, out, overwrite=False)
