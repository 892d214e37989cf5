"""An entry of RL Baselines3 Zoo, in Canter's terms. What it leaves out has SB3's default."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from canter.algos.registry import find
from canter.cli.importers import Translation
from canter.cli.importers.expressions import read_expression
from canter.cli.inputs import as_keywords, read_file
from canter.core.errors import OptionError, suggestion
from canter.core.options import NonNegative, Options
from canter.core.units import KEY as NORMALIZED
from canter.nets.network import Activation
from canter.runs.config import Settings

# The options that mean the same in both libraries, with Stable-Baselines3's defaults.
_ANY: dict[str, Any] = {"n_envs": 1, "gamma": 0.99}
_ON_POLICY = _ANY | {"ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}
_PPO = _ON_POLICY | {"learning_rate": 3e-4, "n_steps": 2048, "batch_size": 64, "n_epochs": 10}
_PPO |= {"gae_lambda": 0.95, "clip_range": 0.2, "clip_range_vf": None, "normalize_advantage": True}
_PPO |= {"target_kl": None}
_A2C = _ON_POLICY | {"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0}
_REPLAY = _ANY | {"buffer_size": 1_000_000, "learning_starts": 100, "gradient_steps": 1}
_DQN = _REPLAY | {"learning_rate": 1e-4, "batch_size": 32, "train_freq": 4, "tau": 1.0}
_DQN |= {"target_update_interval": 10_000, "max_grad_norm": 10}
_DDPG = _REPLAY | {"learning_rate": 1e-3, "batch_size": 256, "train_freq": 1, "tau": 0.005}
_SAC = _DDPG | {"learning_rate": 3e-4, "ent_coef": "auto", "target_entropy": "auto"}
SHARED: dict[str, dict[str, Any]] = {
    "ppo": _PPO,
    "a2c": _A2C | {"normalize_advantage": False},
    "dqn": _DQN,
    "qrdqn": _DQN | {"learning_rate": 5e-5, "max_grad_norm": None},
    "ddpg": _DDPG,
    "td3": _DDPG | {"policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5},
    "sac": _SAC,
    "tqc": _SAC | {"top_quantiles_to_drop_per_net": 2},
}
# The same, of policy_kwargs.
_NETWORKS: dict[str, dict[str, Any]] = {
    **{name: {"net_arch": [64, 64], "activation_fn": "tanh"} for name in ("ppo", "a2c")},
    "dqn": {"net_arch": [64, 64], "activation_fn": "relu"},
    "qrdqn": {"net_arch": [64, 64], "activation_fn": "relu", "n_quantiles": 200},
    **{name: {"net_arch": [400, 300], "activation_fn": "relu"} for name in ("ddpg", "td3")},
    "sac": {"net_arch": [256, 256], "activation_fn": "relu", "n_critics": 2},
    "tqc": {"net_arch": [256, 256], "activation_fn": "relu", "n_critics": 2, "n_quantiles": 25},
}
_ADAM_EPS = {"ppo": 1e-5, "a2c": 1e-5, "qrdqn": 0.01 / 32}
_EPSILON = {"dqn": (0.05, 0.1), "qrdqn": (0.01, 0.005)}  # where it ends, and after what share

# Settings that ask for nothing, at these values.
_IDLE = {
    "use_sde": False,
    "use_sde_at_warmup": False,
    "sde_sample_freq": -1,
    "target_kl": None,
    "target_update_interval": 1,
    "frame_stack": 1,
}
_ADVICE = {
    "use_sde": "Its noise is not state-dependent; in replay learners, try noise_correlation=0.9.",
    "env_wrapper": "Wrap the environment in a function of yours, and give that as ENV.",
    "frame_stack": "Wrap the environment in Gymnasium's FrameStackObservation.",
    "policy_kwargs.features_extractor_class": "See the option encoder.",
}
# Stable-Baselines3's Ornstein-Uhlenbeck process.
THETA, TIME_STEP = 0.15, 0.01


class _Noise(Options):
    noise_std: NonNegative


def read_entry(path: Path, env: str) -> tuple[dict[str, Any], list[str]]:
    """Return the settings that the Zoo would use for `env`, and what to say of the choice."""
    entries = {str(name): entry for name, entry in read_file(path).items()}
    if not entries:
        raise OptionError(f"{path} is empty.")
    spelled = {name.lower(): name for name in entries}
    versions = [name for name in entries if _unversioned(name) == _unversioned(env)]
    chosen, advice = spelled.get(env.lower()), suggestion(env, entries)
    notes = []
    if chosen is None and "atari" in spelled and re.search("^ALE/|NoFrameskip", env):
        chosen = spelled["atari"]
    if chosen is None:
        chosen = versions[-1] if versions else spelled.get("default")
        if chosen is None:
            raise OptionError(f"{path} has no entry for {env!r}, and no default. {advice}")
        hint = f" {advice}" if not versions and advice.startswith("Did") else ""
        notes.append(f"{path} has no entry for {env}, so this is its {chosen!r}.{hint}")
    if not isinstance(entries[chosen], dict):
        raise OptionError(f"In {path}, {chosen} holds no settings by name.")
    return as_keywords(entries[chosen]), notes


def _unversioned(name: str) -> str:
    return re.sub(r"-v\d+$", "", name.lower())


def translate(entry: dict[str, Any], algo: str, env: str) -> Translation:
    name = algo.lower()
    if name not in SHARED:
        raise OptionError(f"Canter translates the Zoo's {', '.join(SHARED)}, but not {algo!r}.")
    left, notes = dict(entry), list[str]()  # each step takes out what it has dealt with
    run: dict[str, Any] = {"algo": name} | (
        {} if env.lower() in ("default", "atari") else {"env": env}
    )
    run |= {"preset": "none", "steps": Settings(steps=left.pop("n_timesteps", 1e6)).steps}
    options = {key: _scheduled(left.pop(key, usual)) for key, usual in SHARED[name].items()}
    options |= _normalisation(left) | _networks(left, name, notes)
    if "buffer_size" in options:
        options |= _replay(left, options, notes) | _exploration(left, name)
    options |= _unstated(name, options)
    if name == "a2c" and left.pop("use_rms_prop", True):
        notes.append("use_rms_prop: left out, as Canter's a2c uses Adam.")
    if _takes_atari(left, notes):
        run, options = run | {"preprocess": "atari"}, options | {"clip_reward": 1}
    if keywords := _by_name("env_kwargs", left.pop("env_kwargs", None)):
        run["env_kwargs"] = keywords
    left.pop("optimize_memory_usage", None)  # replay always holds a frame once
    for key, value in left.items():
        if key not in _IDLE or value != _IDLE[key]:
            advice = _ADVICE.get(key, "")
            notes.append(
                f"{key}: left out ({value}), as Canter has no equivalent. {advice}".strip()
            )
    checked = find(name)(**options).model_dump(mode="json")
    return Translation(run | {key: checked[key] for key in options}, notes)


def _unstated(algo: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return what Stable-Baselines3 has no setting for, and does otherwise than Canter's
    defaults.
    """
    fixed = {"images": "pixels", "layer_norm": False, "dueling": False, "huber_delta": 1.0}
    fixed |= {"ent_coef_init": 1.0, "log_std_init": 0.0, "adam_eps": _ADAM_EPS.get(algo, 1e-8)}
    fixed |= {"output_penalty": 0.0}
    if algo == "ppo":
        del fixed["huber_delta"]
    found = {k: v for k, v in fixed.items() if k in find(algo).model_fields and k not in options}
    if options["norm_reward"] and algo not in ("ppo", "a2c"):  # there they are of scaled rewards
        amounts = {k: (found | options).get(k) for k in ("huber_delta", "ent_coef")}
        found |= {k: {NORMALIZED: x} for k, x in amounts.items() if isinstance(x, int | float)}
    return found


def _scheduled(value: Any) -> Any:
    with suppress(ValueError):
        if isinstance(value, str) and value.startswith("lin_"):
            return {"kind": "linear", "start": float(value.removeprefix("lin_")), "end": 0}
    return value


def _by_name(name: str, given: Any) -> dict[str, Any]:
    given = read_expression(name, given) if isinstance(given, str) else given
    if not isinstance(given, dict | None):
        raise OptionError(f"{name} must hold settings by name, not {given!r}.")
    return {str(key): value for key, value in (given or {}).items()}


def _normalisation(left: dict[str, Any]) -> dict[str, Any]:
    given = left.pop("normalize", False)
    given = read_expression("normalize", given) if isinstance(given, str) else given
    if isinstance(given, bool):
        return {"norm_obs": given, "norm_reward": given}
    given = _by_name("normalize", given)
    options = {key: given.pop(key, True) for key in ("norm_obs", "norm_reward")}
    left |= {f"normalize.{key}": value for key, value in given.items()}
    return options


def _networks(left: dict[str, Any], algo: str, notes: list[str]) -> dict[str, Any]:
    given, usual = _by_name("policy_kwargs", left.pop("policy_kwargs", None)), _NETWORKS[algo]
    on_policy, policy = "n_steps" in SHARED[algo], left.pop("policy", "MlpPolicy")
    if policy not in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
        left["policy"] = policy
    if policy == "CnnPolicy" and (on_policy or algo in _EPSILON):
        usual = usual | {"net_arch": []}
    elif policy == "CnnPolicy":
        usual = usual | {"net_arch": [256, 256]}
    options = {key: given.pop(key, value) for key, value in usual.items()}
    if isinstance(widths := options["net_arch"], dict):
        options["net_arch"] = widths.get("pi", [])
        if algo not in _EPSILON:
            options["critic_arch"] = widths.get("vf" if on_policy else "qf", [])
    activation = options["activation_fn"] = str(options["activation_fn"]).lower()
    if activation not in get_args(Activation):
        notes.append(f"policy_kwargs.activation_fn: Canter has no {activation}, so this is relu.")
        options["activation_fn"] = "relu"
    if on_policy and given.get("ortho_init", True):
        given.pop("ortho_init", None)
    # With use_sde it is the spread of other weights.
    if on_policy and "log_std_init" in given and not left.get("use_sde"):
        options["log_std_init"] = given.pop("log_std_init")
        notes.append("policy_kwargs.log_std_init: now for actions scaled to run from -1 to 1.")
    left |= {f"policy_kwargs.{key}": value for key, value in given.items()}
    return options


def _replay(left: dict[str, Any], shared: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    options = {"return_steps": left.pop("n_steps", 1)}
    match shared["train_freq"]:
        case [count, "step"]:
            options["train_freq"] = count
        case [count, "episode"]:
            options["train_freq"] = "episode"
            notes += [] if count == 1 else [f"train_freq: every episode, and not every {count}."]
    if str(shared.get("ent_coef")).startswith("auto_"):
        options |= {"ent_coef": "auto", "ent_coef_init": shared["ent_coef"].removeprefix("auto_")}
    return options


def _exploration(left: dict[str, Any], algo: str) -> dict[str, Any]:
    if algo in _EPSILON:
        start = left.pop("exploration_initial_eps", 1.0)
        end = left.pop("exploration_final_eps", _EPSILON[algo][0])
        fraction = left.pop("exploration_fraction", _EPSILON[algo][1])
        falling = {"kind": "linear", "start": start, "end": end, "fraction": fraction}
        return {"epsilon": falling if fraction else end, "double_q": False}
    if algo not in ("ddpg", "td3"):
        return {}
    if left.get("noise_type") not in ("normal", "ornstein-uhlenbeck"):
        return {"action_noise": 0}
    spread = _Noise(noise_std=left.pop("noise_std", None)).noise_std
    if left.pop("noise_type") == "normal":
        return {"action_noise": spread}
    # The same process: Canter's is given by its correlation, and the spread at which it settles.
    correlation = 1 - THETA * TIME_STEP
    settled = spread * math.sqrt(TIME_STEP / (1 - correlation**2))
    return {"action_noise": round(settled, 6), "noise_correlation": correlation}


def _takes_atari(left: dict[str, Any], notes: list[str]) -> bool:
    wrappers = left.get("env_wrapper")
    wrapper = wrappers[0] if isinstance(wrappers, list) and len(wrappers) == 1 else wrappers
    if not (isinstance(wrapper, str) and wrapper.endswith(".AtariWrapper")):
        return False
    del left["env_wrapper"]
    notes.append("env_wrapper: Canter's Atari preprocessing, in which a lost life ends no episode.")
    if left.pop("frame_stack", 1) != 4:
        notes.append("frame_stack: that preprocessing always stacks 4 frames.")
    return True
