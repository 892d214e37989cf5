"""The `canter` command."""

import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option

import canter
from canter.cli.commands import learning, looking, using
from canter.core.credentials import scrubbed
from canter.system.paths import anchored
from canter.system.signals import holding_termination

app = typer.Typer(
    help="Train reinforcement-learning policies on an environment or a data set.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)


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


COMMANDS: dict[str, Callable[..., None]] = {
    "check": looking.check,
    "train": learning.train,
    "resume": learning.resume,
    "eval": using.evaluate,
    "export": using.export,
    "sweep": learning.sweep,
    "tune": learning.tune,
    "report": looking.report,
    "record": using.record,
    "data": looking.data,
    "list": looking.list_algorithms,
    "import-config": looking.import_config,
}
for _name, _command in COMMANDS.items():
    app.command(_name)(_command)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"Warning: {scrubbed(str(message))}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        with holding_termination(for_good=True), anchored():
            app(prog_name="canter")
    except canter.CanterError as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        if error.run is not None and error.run.path is not None and error.run.steps:
            print(f"What was learned before is in {error.run.path}", file=sys.stderr)
        sys.exit(2)
