"""OpenRL's options for PPO, in Canter's terms. What a file leaves out has OpenRL's default."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from canter.algos import PPO
from canter.algos.registry import REGISTRY, find
from canter.cli.importers import Translation
from canter.cli.inputs import read_config
from canter.core.errors import OptionError, suggestion
from canter.core.options import Count, Natural, NonNegative, Options, Positive, Share, Size, Whole

VALUE_NORM_DECAY = 0.99999  # for each minibatch
ACTIVATIONS = {0: "tanh", 1: "relu", 3: "elu"}
_GLOBAL = "__global_"

# Settings of which Canter has only one value, and what to say of any other.
_ONLY = {
    "world_size": (1, "it depends on the machine, so set it when you train"),
    "use_share_model": (False, "the actor and the critic are separate networks"),
    "use_proper_time_limits": (True, "a time limit always bootstraps"),
    "use_feature_normalization": (False, "the nearest is norm_obs"),
    "use_orthogonal": (True, "weights always start orthogonal"),
    "gain": (0.01, "the actor's last layer always starts with the gain 0.01"),
    "recurrent_n": (1, "memory is one cell"),
    "weight_decay": (0, "there is no weight decay"),
}


class OpenRL(Options):
    seed: Whole = 0
    algorithm_name: str = "ppo"
    num_env_steps: Natural | None = None
    n_rollout_threads: Size | None = None
    episode_length: Size = 200
    lr: Positive = 5e-4
    critic_lr: Positive = 5e-4
    use_linear_lr_decay: bool = False
    gamma: Share = 0.99
    use_gae: bool = True
    gae_lambda: Share = 0.95
    hidden_size: Size = 64
    layer_n: Annotated[Size, Field(le=100)] = 1
    activation_id: Count = 1
    separate_policy: bool = False
    clip_param: Positive = 0.2
    ppo_epoch: Size = 10
    bc_epoch: Count = 2
    num_mini_batch: Size = 1
    mini_batch_size: Size | None = None
    rnn_type: Literal["gru", "lstm"] = "gru"
    use_recurrent_policy: bool = False
    use_naive_recurrent_policy: bool = False
    data_chunk_length: Size = 2
    entropy_coef: NonNegative = 0.01
    value_loss_coef: NonNegative = 0.5
    use_policy_vhead: bool = False
    policy_value_loss_coef: NonNegative = 0.5
    opti_eps: Positive = 1e-5
    use_max_grad_norm: bool = True
    max_grad_norm: Positive = 10.0
    use_clipped_value_loss: bool = True
    use_huber_loss: bool = True
    huber_delta: Positive = 10.0
    use_popart: bool = False
    use_valuenorm: bool = True
    use_value_active_masks: bool = True
    use_policy_active_masks: bool = True
    use_adv_normalize: bool = True  # whatever its flag says, OpenRL standardises advantages
    use_amp: bool = False
    dual_clip_ppo: bool = False
    dual_clip_coeff: Positive = 3.0
    use_joint_action_loss: bool = False
    dec_actor: bool = False
    share_actor: bool = False
    n_embd: Size = 64
    n_block: Size = 1
    n_head: Size = 1


def read_openrl(path: Path) -> dict[str, Any]:
    """A value may be `{{ name }}`, for an entry of the file's `globals`. Nothing is evaluated."""
    given = read_config(path, lambda text: re.sub(r"{{ *(\w+) *}}", rf"{_GLOBAL}\1", text))
    defined = given.pop("globals", None) or {}
    for key, value in given.items():
        if isinstance(value, str) and re.fullmatch(rf"{_GLOBAL}\w+", value):
            name = value.removeprefix(_GLOBAL)
            if not isinstance(defined, dict) or name not in defined:
                raise OptionError(f"In {path}, {key} refers to {name!r}, which globals lacks.")
            given[key] = defined[name]
    return given


def translate(given: dict[str, Any], algo: str | None, data: str | None) -> Translation:
    """Without `algo`, and unless the file implies one, the result suits both ppo and mappo."""
    theirs = OpenRL(**{name: value for name, value in given.items() if name in OpenRL.model_fields})
    algo, notes = algo or _implied_algorithm(theirs), _left_out(given)
    algorithm = find(algo or "mappo")
    kinds = (kind for kind in REGISTRY.values() if set(kind.about.needs) <= {"agents"})
    suited = [kind.about.name for kind in kinds if issubclass(kind, PPO)]
    if algorithm.about.name not in suited:
        raise OptionError(f"OpenRL's options are PPO's, so they go with {', '.join(suited)}.")
    name = algorithm.about.name
    options = (
        _losses(theirs, notes) | _learning(theirs, name, notes) | _networks(theirs, name, notes)
    )
    options |= _of_teams(theirs, name, notes)
    if data is not None and theirs.bc_epoch:
        options["bc_epochs"] = theirs.bc_epoch
    elif given.get("bc_epoch"):
        notes.append("bc_epoch: left out, as it needs demonstrations. Give them as --data.")
    algorithm(**options)
    run = {
        "algo": algo and name,
        "preset": "none",
        "seed": theirs.seed,
        "steps": theirs.num_env_steps,
        "data": data if theirs.bc_epoch else None,
    }
    return Translation({key: x for key, x in run.items() if x is not None} | options, notes)


def _left_out(given: dict[str, Any]) -> list[str]:
    notes = []
    for name, value in given.items():
        if name in _ONLY and value != _ONLY[name][0]:
            notes.append(f"{name}: left out, as {_ONLY[name][1]}.")
        elif name not in _ONLY and name not in OpenRL.model_fields:
            nearest = suggestion(name, OpenRL.model_fields)
            hint = f" {nearest}" if nearest.startswith("Did") else ""
            notes.append(f"{name}: left out, as Canter has no equivalent.{hint}")
    return notes


def _implied_algorithm(theirs: OpenRL) -> str | None:
    named = theirs.algorithm_name.lower().removeprefix("r")  # "rmappo" is the recurrent one
    if named.startswith("mat") or theirs.dec_actor:
        return "mat"
    if theirs.use_joint_action_loss:
        return "jrpo"
    if named != "ppo":
        return named
    masked = theirs.use_policy_active_masks and theirs.use_value_active_masks
    return "mappo" if theirs.separate_policy or not masked else None


def _losses(theirs: OpenRL, notes: list[str]) -> dict[str, Any]:
    if theirs.use_popart and theirs.use_valuenorm and "use_valuenorm" in theirs.model_fields_set:
        raise OptionError("use_popart and use_valuenorm exclude each other. Turn one of them off.")
    if not theirs.use_adv_normalize:
        notes.append("use_adv_normalize: off here, although OpenRL standardises all the same.")
    running = "running" if theirs.use_valuenorm else None
    minibatches = theirs.ppo_epoch * theirs.num_mini_batch
    # OpenRL's value loss is half the squared error, and Canter's is all of it.
    return {
        "clip_range": theirs.clip_param,
        "dual_clip": theirs.dual_clip_coeff if theirs.dual_clip_ppo else None,
        "ent_coef": theirs.entropy_coef,
        "normalize_advantage": theirs.use_adv_normalize,
        "vf_coef": theirs.value_loss_coef / 2,
        "policy_vf_coef": theirs.policy_value_loss_coef / 2 if theirs.use_policy_vhead else None,
        "clip_range_vf": theirs.clip_param if theirs.use_clipped_value_loss else None,
        "huber_delta": theirs.huber_delta if theirs.use_huber_loss else None,
        "value_norm": "popart" if theirs.use_popart else running,
        "value_norm_rate": float(f"{1 - VALUE_NORM_DECAY**minibatches:.3g}"),
    }


def _learning(theirs: OpenRL, algo: str, notes: list[str]) -> dict[str, Any]:
    def rate(start: float) -> Any:
        return (
            {"kind": "linear", "start": start, "end": 0.0} if theirs.use_linear_lr_decay else start
        )

    options = {
        "gamma": theirs.gamma,
        "gae_lambda": theirs.gae_lambda if theirs.use_gae else 1.0,
        "n_steps": theirs.episode_length,
        "n_epochs": theirs.ppo_epoch,
        "learning_rate": rate(theirs.lr),
        "adam_eps": theirs.opti_eps,
        "log_std_init": 0.0,
        "max_grad_norm": theirs.max_grad_norm if theirs.use_max_grad_norm else None,
        "separate_grad_norms": True,
        "precision": "bfloat16" if theirs.use_amp else "float32",
        "norm_obs": False,
        "norm_reward": False,
        "images": "pixels",
    }
    if theirs.critic_lr != theirs.lr and algo == "mat":
        notes.append(f"critic_lr: left out ({theirs.critic_lr:g}), as all of mat learns at lr.")
    elif theirs.critic_lr != theirs.lr:
        options["critic_learning_rate"] = rate(theirs.critic_lr)
    if theirs.n_rollout_threads is not None:
        options["n_envs"] = theirs.n_rollout_threads
    if theirs.mini_batch_size is not None and "num_mini_batch" not in theirs.model_fields_set:
        notes.append("mini_batch_size: now counts steps of the environment, not of each agent.")
        return options | {"batch_size": theirs.mini_batch_size}
    if theirs.mini_batch_size is not None:
        notes.append("mini_batch_size: left out, as num_mini_batch wins, in OpenRL's PPO too.")
    return options | {"n_minibatches": theirs.num_mini_batch}


def _networks(theirs: OpenRL, algo: str, notes: list[str]) -> dict[str, Any]:
    if theirs.activation_id not in ACTIVATIONS:
        notes.append(f"activation_id: Canter has no {theirs.activation_id}, so this is relu.")
    options: dict[str, Any] = {
        "net_arch": [theirs.hidden_size] * (theirs.layer_n + 1),
        "activation_fn": ACTIVATIONS.get(theirs.activation_id, "relu"),
    }
    if algo == "mat":
        options |= {"net_arch": [theirs.n_embd], "n_layers": theirs.n_block}
        options |= {"n_heads": theirs.n_head, "decentralized": theirs.dec_actor}
    else:
        unused = (n for n in ("dec_actor", "n_embd", "n_block", "n_head") if _is_changed(theirs, n))
        notes.extend(f"{name}: left out, as it is for mat." for name in unused)
    if not (theirs.use_recurrent_policy or theirs.use_naive_recurrent_policy):
        return options
    whole = theirs.episode_length
    wanted = min(theirs.data_chunk_length, whole) if theirs.use_recurrent_policy else whole
    length = next((n for n in range(wanted, min(whole, 10**6)) if whole % n == 0), whole)
    if length != wanted:
        notes.append(f"data_chunk_length: raised to {length}, which divides episode_length.")
    return options | {"memory": theirs.rnn_type, "sequence_length": length}


def _of_teams(theirs: OpenRL, algo: str, notes: list[str]) -> dict[str, Any]:
    """Return only what differs from Canter's defaults, so that the rest also suits ppo."""
    if theirs.use_joint_action_loss and algo != "jrpo":
        notes.append("use_joint_action_loss: left out, as it is what makes jrpo.")
    own_actors = algo == "mat" and theirs.dec_actor and not theirs.share_actor
    turned_off = {
        "use_policy_active_masks": ("policy_active_masks", not theirs.use_policy_active_masks),
        "use_value_active_masks": ("value_active_masks", not theirs.use_value_active_masks),
        "separate_policy": ("share_parameters", theirs.separate_policy or own_actors),
    }
    options = {name: option for name, (option, is_off) in turned_off.items() if is_off}
    if algo != "ppo":
        return dict.fromkeys(options.values(), False)
    notes.extend(f"{name}: left out, as it is for teams." for name in options)
    return {}


def _is_changed(theirs: OpenRL, name: str) -> bool:
    return getattr(theirs, name) != OpenRL.model_fields[name].default
