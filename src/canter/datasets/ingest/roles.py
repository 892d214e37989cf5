"""Which of a file's columns or arrays is which, by their usual names or by `columns`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from canter.core.errors import DataError, OptionError, suggestion

_STATES = "obs", "observation", "observations", "state", "states", "state_feature", "s"
_NEXT = "next_{}", "{}_next", "new_{}", "{}_prime", "{}_tp1"

# Each also counts with an s at its end.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "observations": " ".join([*_STATES, "obs_t", "state_t"]),
        "next_observations": " ".join(form.format(name) for form in _NEXT for name in _STATES),
        "actions": "action act a",
        "rewards": "reward rew r",
        "costs": "cost",
        "terminated": "terminated terminal termination is_terminal",
        "truncated": "truncated truncation timeout",
        "done": "done is_done is_last episode_end episode_terminal",
        "episode_starts": "episode_start is_first",
        "episode": "episode episode_id episode_index episode_number eps_id ep trajectory "
        "trajectories trajectory_id traj_id",
        "step": "step timestep time_step step_index step_number transition_number",
        "time": "timestamp time_stamp datetime date_time event_time created_at ts time date",
        "masks": "action_mask",
        "next_masks": "next_action_mask",
    }.items()
}
REQUIRED = "observations", "actions", "rewards"
VECTORS = "observations", "next_observations", "actions", "masks", "next_masks"
MOST_SHOWN = 12
_NO_PART = re.compile(r"_(next|prime|tp1|mask|(log)?prob(s|ability|abilities)?|logp)(_|$)")
_A_TIME = re.compile(
    r"^(?!next_)(.*_)?(timestamp|datetime)(_|$)|^(time|date|ts)_(utc|local|[mun]?s)$"
)
_NEAR_MISS = re.compile(r"(obs|state|action|next|env|worker|trunc|termin|done|timeout)(?!.*prob)")

Columns = Mapping[str, Any] | None


def plain(name: str) -> str:
    """`Next Obs[0] (m)` is `next_obs_0`, `nextObs` is `next_obs`, and `s'` is `s_prime`."""
    name = re.sub(r"\s\([^()]*\)$", "", name.strip())
    name = re.sub(r"(?<=\w)['′]$", "_prime", re.sub(r"([a-z])([A-Z])", r"\1_\2", name))
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def stems(role: str) -> list[str]:
    usual = USUAL_NAMES[role]
    return list(dict.fromkeys([role, *usual, *(f"{name}s" for name in usual if len(name) > 1)]))


def role_of(name: str, owner: str) -> str:
    for role in USUAL_NAMES:
        if plain(str(name)) in stems(role):
            return role
    raise OptionError(f"{owner} has no {name!r}. {suggestion(str(name), USUAL_NAMES)}")


def listed(names: Iterable[str]) -> str:
    names = [name[:40] for name in names]
    more = f" and {len(names) - MOST_SHOWN:,} more" if len(names) > MOST_SHOWN else ""
    return ", ".join(names[:MOST_SHOWN]) + more


def assign(names: list[str], columns: Columns, *, in_table: bool = False) -> dict[str, list[str]]:
    """Return the names that make up each role, in order.

    In a table, a vector has several columns.
    """
    if not isinstance(columns, Mapping | None):
        raise OptionError(f'columns must be a dict such as {{"rewards": "r"}}, not {columns!r}.')
    given = {role_of(role, "columns"): wanted for role, wanted in (columns or {}).items()}
    free = {name: plain(name) for name in names}
    found = {role: _named(wanted, free) for role, wanted in given.items()}

    def claim(role: str, taken: list[str]) -> None:
        found[role] = taken
        for name in taken:
            free.pop(name, None)

    for role in given:
        claim(role, found[role])
    for role in (role for role in USUAL_NAMES if role not in given):
        if role == "time":  # a count of steps settles the order without it
            claim(role, [] if found["step"] else _times(free))
            continue
        # Those of the observations' own names come first, as they are surely in the same order.
        twins = _companions(found["observations"], free) if role == "next_observations" else []
        claim(role, twins or _usual(role, free, in_table))
        if in_table and not found[role] and role in ("observations", "actions"):
            claim(role, _by_prefix(role, free))

    for role in REQUIRED:
        if not found[role]:
            raise DataError(
                f"it has no {role}. It has: {listed(names) or 'nothing'}. If they are there under "
                f'another name, give columns={{"{role}": NAME}} (or --column {role}=NAME).'
            )
    for name in (name for taken in found.values() for name in taken if names.count(name) > 1):
        raise DataError(f"it has more than one column {name!r}.")
    return {role: taken for role, taken in found.items() if taken}


def unused(names: list[str], roles: dict[str, list[str]]) -> list[str]:
    taken = {name for some in roles.values() for name in some}
    return [name for name in names if name.strip() and name not in taken]


def near_misses(names: list[str], columns: Columns) -> list[str]:
    """Return a note on the unused columns that look as if they matter, unless the user chose."""
    likely = [] if columns else [name for name in names if _NEAR_MISS.match(plain(name))]
    return [f"Not used: {listed(likely)}. If that matters, name its role with columns."] * bool(
        likely
    )


def _numbered(stem: str, free: dict[str, str]) -> list[str]:
    pattern = re.compile(rf"{re.escape(stem)}_?(\d{{1,9}})")
    matches = ((pattern.fullmatch(simple), name) for name, simple in free.items())
    return [name for _, name in sorted((int(m[1]), name) for m, name in matches if m)]


def _named(wanted: Any, free: dict[str, str]) -> list[str]:
    """A name also stands for the numbered columns that begin with it. None leaves a role out."""
    if isinstance(wanted, str) and wanted not in free and "," in wanted:
        wanted = wanted.split(",")
    if not isinstance(wanted, str):
        if not isinstance(wanted, list | tuple | None):
            raise OptionError(f"columns takes names, or lists of them, not {wanted!r}.")
        return [name for one in wanted or () for name in _named(str(one), free)]
    alike = [name for name, simple in free.items() if simple == plain(wanted)]
    found = [wanted] if wanted in free else alike or _numbered(plain(wanted), free)
    if not found:
        raise DataError(f"it has no {wanted!r}. It has: {listed(free)}.")
    return found


def _usual(role: str, free: dict[str, str], in_table: bool) -> list[str]:
    for short in (False, True):  # a single letter counts only if nothing else does
        usual = [stem for stem in stems(role) if (len(stem) == 1) == short]
        options = [[name] for name, simple in free.items() if simple in usual]
        if in_table and role in VECTORS:
            options += filter(None, (_numbered(stem, free) for stem in usual))
        if len(options) > 1:
            raise DataError(
                f"its {role} could be {options[0][0]!r} or {options[1][0]!r}. Say which with "
                f'columns={{"{role}": NAME}} (or --column {role}=NAME).'
            )
        if options:
            return options[0]
    return []


def _times(free: dict[str, str]) -> list[str]:
    """Find one column or, as people also write it, one for the date and one for the time of day."""
    by_plain = {simple: name for name, simple in free.items()}
    if {"date", "time"} <= by_plain.keys():
        return [by_plain["date"], by_plain["time"]]
    usual = [by_plain[stem] for stem in USUAL_NAMES["time"] if stem in by_plain]
    return (usual or [name for simple, name in by_plain.items() if _A_TIME.search(simple)])[:1]


def _by_prefix(role: str, free: dict[str, str]) -> list[str]:
    """Find columns such as `obs_x` and `obs_speed`."""
    prefixes = tuple(f"{stem}_" for stem in stems(role) if len(stem) > 1)
    alike = (name for name, simple in free.items() if simple.startswith(prefixes))
    return [name for name in alike if not _NO_PART.search(free[name])]


def _companions(observations: list[str], free: dict[str, str]) -> list[str]:
    by_plain, own = {simple: name for name, simple in free.items()}, [*map(plain, observations)]
    options = [[form.format(name) for name in own] for form in _NEXT]
    for wanted in [*options, [name.replace("_", "_next_", 1) for name in own]]:
        if all(name in by_plain for name in wanted):
            return [by_plain[name] for name in wanted]
    return []
