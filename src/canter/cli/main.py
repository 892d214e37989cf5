"""The commands and their flags. Each imports its work only when run, so that --help is quick."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import canter

app = typer.Typer(
    help="Train reinforcement-learning policies on any Gymnasium environment.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _text(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text, show_default=False)


Text = str | None
Steps = Annotated[Text, _text("N", "Environment steps in all, such as 50000 or 1e6.")]
Env = Annotated[Text, Argument(metavar="ENV", help="A Gymnasium id, or module:name.")]
EvalEnv = Annotated[Text, _text("ENV", "Evaluate on this environment while training.")]
EnvArgs = Annotated[list[str] | None, _text("KEY=VALUE", "A keyword for making the environment.")]
Bounds = Annotated[Text, _text("RULE", "Hard action bounds: a rule's name, or module:function.")]
OwnAlgo = Annotated[Text, _text("module:Class", "Your own algorithm, if the run used one.")]
Callback = Annotated[Text, _text("module:function", "Call this with each row of metrics.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option; `canter list ALGO` shows them."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Trust = Annotated[bool, Option("--trust", help="Import the code that the run names.")]
Progress = Annotated[bool | None, Option("--progress/--no-progress", help="Show progress.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON document.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"canter {canter.__version__}")
        raise typer.Exit


@app.callback()
def _before(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def train(
    algo: Annotated[str, Argument(metavar="ALGO", help="From `canter list`, or module:Class.")],
    env: Env = None,
    steps: Steps = None,
    seed: Annotated[int | None, _text("S", "The source of all randomness; 0 by default.")] = None,
    out: Annotated[Text, _text("DIR", "The run folder; by default a new one in runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    bounds: Bounds = None,
    env_arg: EnvArgs = None,
    eval_env: EvalEnv = None,
    init: Annotated[Text, _text("PATH", "Start from this run's policy, or a saved one.")] = None,
    preset: Annotated[Text, _text("P", "auto (the default), none, tuned or reference.")] = None,
    backend: Annotated[Text, _text("B", "auto (the default), host or compiled.")] = None,
    config: Annotated[Path | None, _text("FILE", "Options in TOML, YAML or JSON.")] = None,
    sets: Sets = None,
    callback: Callback = None,
    progress: Progress = None,
    as_json: Json = False,
) -> None:
    """Train a policy, and write a run folder."""
    from canter.cli import training

    flags = {
        "algo": algo,
        "env": env,
        "steps": steps,
        "seed": seed,
        "out": out,
        "overwrite": overwrite or None,
        "bounds": bounds,
        "eval_env": eval_env,
        "init": init,
        "preset": preset,
        "backend": backend,
        "callback": callback,
        "progress": progress,
    }
    raise typer.Exit(training.train(training.keywords(flags, sets, env_arg, config), as_json))


@app.command()
def resume(
    folder: Folder,
    steps: Steps = None,
    env: Annotated[Text, _text("ENV", "Your own environment, if the run used one.")] = None,
    env_arg: EnvArgs = None,
    eval_env: EvalEnv = None,
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    trust: Trust = False,
    which: Annotated[str, Option(metavar="latest", help="The latest checkpoint.")] = "latest",
    sets: Sets = None,
    callback: Callback = None,
    progress: Progress = None,
    as_json: Json = False,
) -> None:
    """Continue a run from its checkpoint."""
    from canter.cli import training

    if which != "latest":
        raise typer.BadParameter(
            "only the latest state can be resumed. To go on from the best policy, train with "
            f"--init {folder / 'best.safetensors'}",
            param_hint="--which",
        )
    flags = {
        "steps": steps,
        "env": env,
        "eval_env": eval_env,
        "bounds": bounds,
        "algo": algo,
        "trust": trust or None,
        "callback": callback,
        "progress": progress,
    }
    raise typer.Exit(training.resume(folder, training.keywords(flags, sets, env_arg), as_json))


@app.command("eval")
def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder, or a saved policy.")],
    env: Env = None,
    episodes: Annotated[int, Option(metavar="N", help="Episodes to play.")] = 10,
    seed: Annotated[int, Option(metavar="S", help="Episode i starts from seed + i.")] = 0,
    env_arg: EnvArgs = None,
    max_episode_steps: Annotated[int | None, _text("N", "Cut episodes at this length.")] = None,
    which: Annotated[str, Option(metavar="latest|best", help="The policy to play.")] = "latest",
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a policy, by default on the environment that it was trained for."""
    from canter.cli import scoring

    loading = {"which": which, "bounds": bounds, "algo": algo}
    playing = {"episodes": episodes, "seed": seed, "max_episode_steps": max_episode_steps}
    scoring.evaluate(folder, env, env_arg, trust, loading, playing, as_json)


@app.command("list")
def list_algorithms(
    algo: Annotated[Text, Argument(metavar="ALGO", help="Show its options.")] = None,
    as_json: Json = False,
) -> None:
    """Show the algorithms, twins and bounds rules, or one algorithm's options."""
    from canter.cli import listing

    if algo is None:
        listing.overview(as_json)
    else:
        listing.options(algo, as_json)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="canter")
    except canter.CanterError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
