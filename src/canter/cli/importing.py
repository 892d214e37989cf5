"""`canter import-config`: another library's settings as a file for `canter train --config`."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

from canter.cli.importers import Translation, openrl, zoo
from canter.core.errors import OptionError, StorageError, suggestion
from canter.system.files import write_text

LIBRARIES = ("zoo", "openrl")


def import_config(
    library: str,
    file: Path,
    algo: str | None,
    env: str | None,
    data: str | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    if library.lower() not in LIBRARIES:
        raise OptionError(f"Canter reads no {library!r} files. {suggestion(library, LIBRARIES)}")
    if out is not None and out.exists() and not overwrite:
        raise StorageError(f"{out} exists. Choose another --out, or give --overwrite.")
    translated = _from_zoo if library.lower() == "zoo" else _from_openrl
    config, notes = translated(file, algo, env, data)
    try:
        text = json.dumps(config, indent=2, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise OptionError(f"A setting of {file} does not fit a config: {error}") from None
    if out is not None:
        write_text(out, _written(config, out))
    for note in notes:
        print(f"Warning: {note}", file=sys.stderr)
    print(text)


def _from_zoo(file: Path, algo: str | None, env: str | None, data: str | None) -> Translation:
    if algo is None or env is None or data is not None:
        raise OptionError(
            "For the Zoo, write: canter import-config zoo FILE ALGO ENV, with no --data."
        )
    entry, notes = zoo.read_entry(file, env)
    config, more = zoo.translate(entry, algo, env)
    if file.stem.lower() in zoo.SHARED.keys() - {algo.lower()}:
        notes.append(f"{file.name} is named after another algorithm than {algo}.")
    return Translation(config, notes + more)


def _from_openrl(file: Path, algo: str | None, env: str | None, data: str | None) -> Translation:
    given = openrl.read_openrl(file)
    config, notes = openrl.translate(given, algo, data)
    notes += [] if given else [f"{file} sets nothing, so these are OpenRL's defaults."]
    return Translation(config | ({} if env is None else {"env": env}), notes)


def _written(config: dict[str, Any], path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return yaml.safe_dump(config, sort_keys=False)
    if suffix == ".json":
        return json.dumps(config, indent=2) + "\n"
    raise OptionError(f"--out must end in .yaml or .json, which can say None, unlike {path}.")
