"""How the task of a resumed run differs from the one before."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from canter.core.names import is_named

if TYPE_CHECKING:
    from canter.runs.config import Config

Change = dict[str, Any]  # its "name", the values "before" and "after", and its "step"


def task_changes(before: "Config", after: "Config") -> Iterator[Change]:
    old, new = before.to_json(), after.to_json()
    for name in ("env", "eval_env", "bounds"):
        digests = before.digests.get(name), after.digests.get(name)
        if old[name] != new[name] and not (new[name] and is_named(new[name], old[name])):
            yield {"name": name, "before": old[name], "after": new[name]}
        elif all(digests) and digests[0] != digests[1]:
            yield {"name": name, "before": old[name], "after": "another of that name"}
    if isinstance(old["env_kwargs"], str):  # format 1 may have stored none of them
        yield {"name": "env_kwargs", "before": "not stored", "after": new["env_kwargs"]}
    else:
        old, new = (
            {f"env_kwargs.{k}": v for k, v in (x["env_kwargs"] or {}).items()} for x in (old, new)
        )
        for name in old | new:
            if old.get(name, "unset") != new.get(name, "unset"):
                yield {
                    "name": name,
                    "before": old.get(name, "unset"),
                    "after": new.get(name, "unset"),
                }
    limits = before.settings.max_episode_steps, after.settings.max_episode_steps
    if limits[0] != limits[1]:
        yield {"name": "max_episode_steps", "before": limits[0], "after": limits[1]}


def as_sentence(change: Change) -> str:
    return "From step {step:,}, {name} is {after}; it was {before}.".format(**change)


def since_last_change(config: dict[str, Any], rows: list[Any]) -> list[Any]:
    """Return the rows whose scores compare with one another."""
    start = max((change["step"] for change in config.get("changes", ())), default=-1)
    return [row for row in rows if row["step"] > start]
