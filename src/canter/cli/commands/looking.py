"""The commands that look at environments, data, runs and settings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from canter.cli.flags import (
    ActionScale,
    ActionSpace,
    Bounds,
    Columns,
    Download,
    Endings,
    Env,
    EnvArgs,
    Format,
    Json,
    Overwrite,
    Preprocess,
    Text,
    text,
)


def check(
    env: Annotated[
        str, Argument(metavar="ENV", help="A Gymnasium or PettingZoo id, or module:name.")
    ],
    steps: Annotated[str, Option(metavar="N", help="Random steps to take.")] = "2000",
    seed: Annotated[int, Option(metavar="S", help="The source of all randomness.")] = 0,
    env_arg: EnvArgs = None,
    preprocess: Preprocess = None,
    bounds: Bounds = None,
    as_json: Json = False,
) -> None:
    """Try an environment with random actions, and list the algorithms that fit it."""
    from canter.cli import findings

    keywords = {"steps": steps, "seed": seed, "preprocess": preprocess, "bounds": bounds}
    findings.check(env, env_arg, keywords, as_json)


def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Runs, or folders that hold some.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace --out even if it is not a report.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare runs over their seeds, on one page."""
    from canter.cli import findings

    findings.report(folders, out, overwrite, as_json)


def data(
    sources: Annotated[
        list[str], Argument(metavar="FILE...", help="Files, or Minari folders or ids.")
    ],
    columns: Columns = None,
    action_space: ActionSpace = None,
    endings: Endings = None,
    action_scale: ActionScale = None,
    download: Download = False,
    out: Annotated[Path | None, text("FILE", "Also write the data set here.")] = None,
    file_format: Format = "canter",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Summarise a data set. Several are merged, and --out converts."""
    from canter.cli import datasets

    reading = {
        "columns": columns,
        "action_space": action_space,
        "endings": endings,
        "action_scale": action_scale,
        "download": download,
    }
    saving = {"out": out, "format": file_format, "overwrite": overwrite}
    datasets.describe(sources, reading, saving, as_json)


def list_algorithms(
    algo: Annotated[Text, Argument(metavar="ALGO", help="Show its options.")] = None,
    as_json: Json = False,
) -> None:
    """Show the algorithms, tasks and bounds rules, or one algorithm's options."""
    if algo is None:
        from canter.cli.overview import overview

        overview(as_json)
    else:
        from canter.cli.listing import options

        options(algo, as_json)


def import_config(
    library: Annotated[str, Argument(metavar="zoo|openrl", help="Whose settings these are.")],
    file: Annotated[Path, Argument(metavar="FILE", help="Its config file.")],
    algo: Annotated[
        Text, Argument(metavar="ALGO", help="For OpenRL, by default what the file implies.")
    ] = None,
    env: Env = None,
    data: Annotated[Text, text("PATH", "Demonstrations, for OpenRL's epochs of cloning.")] = None,
    out: Annotated[Path | None, text("FILE", "Also write the config, as YAML or JSON.")] = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, Option("--json", help="It prints JSON in any case.")] = False,
) -> None:
    """Translate another library's settings for `train --config`, and name what is lost."""
    from canter.cli import importing

    importing.import_config(library, file, algo, env, data, out, overwrite)
