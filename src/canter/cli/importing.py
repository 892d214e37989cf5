"""`canter import-config`: another library's settings as a file for `canter train --config`."""

import json
import sys
from pathlib import Path
from typing import Any

import yaml

from canter.cli.openrl import read_openrl, translate
from canter.core.errors import OptionError, StorageError, suggestion
from canter.core.files import write_text

LIBRARIES = ("openrl",)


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
    given = read_openrl(file)
    config, notes = translate(given, algo, data)
    notes += [] if given else [f"{file} sets nothing, so these are OpenRL's defaults."]
    config |= {} if env is None else {"env": env}
    if out is not None:
        write_text(out, _written(config, out))
    for note in notes:
        print(f"Warning: {note}", file=sys.stderr)
    print(json.dumps(config, indent=2))


def _written(config: dict[str, Any], path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return yaml.safe_dump(config, sort_keys=False)
    if suffix == ".json":
        return json.dumps(config, indent=2) + "\n"
    raise OptionError(f"--out must end in .yaml or .json, which can say None, unlike {path}.")
