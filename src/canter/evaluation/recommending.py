"""The command that `check` ends with."""

import json
import shlex
from typing import Any

from canter.core.credentials import redacted
from canter.core.names import name_of

# In order of preference, with the steps at which each was scored.
ON_POLICY = {"prompt_pg": 10_000, "mappo": 1_000_000, "ppo": 200_000}
FROM_REPLAY = {"sac": 20_000, "dqn": 100_000}
CONSTRAINED = {"ppo_lag": 200_000}
SPARSE = {"noise_correlation": 0.95}


def first_choice(
    fitting: dict[str, list[str]], *, is_slow: bool, is_sparse: bool
) -> tuple[str, dict[str, Any]]:
    """Return an algorithm and its options.

    Replay pays where steps are slow, or rewards are rare.
    """
    steps = CONSTRAINED | (FROM_REPLAY if is_slow or is_sparse else {}) | ON_POLICY
    algo = next(name for name in steps if name in fitting["cost_limit"] + fitting["online"])
    return algo, {"steps": steps[algo]} | (SPARSE if is_sparse and algo in FROM_REPLAY else {})


def command(algo: str, env: Any, given: dict[str, Any], options: dict[str, Any]) -> str:
    """Write the command for the shell or, where something has no importable name, for Python."""
    named = {key: name_of(x) for key, x in given.items() if x is not None and key != "env_kwargs"}
    keywords = redacted(given["env_kwargs"] or {})
    plain = all(isinstance(x, str | int | float | None) for x in keywords.values())
    if not plain or any(x.startswith(("<", "__main__:")) for x in (name_of(env), *named.values())):
        own = [f"{key}={key}" for key, value in given.items() if value]
        chosen = [f"{key}={value!r}" for key, value in options.items()]
        return f'canter.train("{algo}", {", ".join(["env", *own, *chosen])})'
    words = ["canter", "train", algo, name_of(env)]
    for key, value in keywords.items():
        words += ["--env-arg", f"{key}={json.dumps(value)}"]
    for key, value in (named | options).items():
        flag = f"--{key.replace('_', '-')}"
        words += ["--set", f"{key}={value}"] if key in SPARSE else [flag, str(value)]
    return shlex.join(words)
