"""The commands that train."""

from typing import Annotated

import typer
from typer import Argument, Option

from canter.cli.flags import (
    ActionScale,
    ActionSpace,
    Afresh,
    Algo,
    Backend,
    Bounds,
    Callback,
    CollectorsRay,
    Columns,
    Config,
    CostLimit,
    Data,
    Debug,
    Download,
    Encoder,
    Endings,
    Env,
    EnvArgs,
    EvalEnv,
    Folder,
    Init,
    Jobs,
    JobsRay,
    Json,
    OwnAlgo,
    Preprocess,
    Preset,
    Progress,
    Sets,
    SharedOut,
    Steps,
    Text,
    Trust,
    text,
)


def train(
    context: typer.Context,
    algo: Algo,
    env: Env = None,
    seed: Annotated[int | None, text("S", "The source of all randomness; 0 by default.")] = None,
    out: Annotated[Text, text("DIR", "The run folder; by default a new one in runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    ray_address: CollectorsRay = None,
    steps: Steps = None,
    bounds: Bounds = None,
    cost_limit: CostLimit = None,
    data: Data = None,
    columns: Columns = None,
    action_space: ActionSpace = None,
    endings: Endings = None,
    action_scale: ActionScale = None,
    download: Download = False,
    env_arg: EnvArgs = None,
    preprocess: Preprocess = None,
    eval_env: EvalEnv = None,
    init: Init = None,
    encoder: Encoder = None,
    preset: Preset = None,
    backend: Backend = None,
    config: Config = None,
    sets: Sets = None,
    callback: Callback = None,
    debug: Debug = None,
    progress: Progress = None,
    as_json: Json = False,
) -> None:
    """Train a policy, and write a run folder."""
    from canter.cli import training

    raise typer.Exit(training.train(training.keywords(context.params), as_json))


def resume(
    context: typer.Context,
    folder: Folder,
    steps: Steps = None,
    env: Annotated[Text, text("ENV", "Your own environment, if the run used one.")] = None,
    env_arg: EnvArgs = None,
    eval_env: EvalEnv = None,
    data: Annotated[Text, text("PATH", "The run's data set, if it has moved.")] = None,
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    encoder: Encoder = None,
    trust: Trust = False,
    ray_address: CollectorsRay = None,
    which: Annotated[str, Option(metavar="latest", help="The latest checkpoint.")] = "latest",
    sets: Sets = None,
    callback: Callback = None,
    debug: Debug = None,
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
    raise typer.Exit(training.resume(folder, training.keywords(context.params), as_json))


def sweep(
    context: typer.Context,
    algo: Annotated[str, Argument(metavar="ALGO[,ALGO...]", help="The algorithms to compare.")],
    env: Env = None,
    seeds: Annotated[Text, text("0,1,2|0-9", "The seeds of each setting; 0-2 by default.")] = None,
    grid: Annotated[list[str] | None, text("KEY=A,B", "An option's values to try.")] = None,
    out: SharedOut = None,
    overwrite: Afresh = False,
    parallel: Annotated[Text, text("P", "auto (the default), batch or cores.")] = None,
    jobs: Jobs = None,
    ray_address: JobsRay = None,
    steps: Steps = None,
    bounds: Bounds = None,
    cost_limit: CostLimit = None,
    data: Data = None,
    columns: Columns = None,
    action_space: ActionSpace = None,
    endings: Endings = None,
    action_scale: ActionScale = None,
    download: Download = False,
    env_arg: EnvArgs = None,
    preprocess: Preprocess = None,
    eval_env: EvalEnv = None,
    init: Init = None,
    encoder: Encoder = None,
    preset: Preset = None,
    backend: Backend = None,
    config: Config = None,
    sets: Sets = None,
    callback: Callback = None,
    progress: Progress = None,
    as_json: Json = False,
) -> None:
    """Train over algorithms, seeds and a grid of options. Repeat the command to go on."""
    from canter.cli import many, training

    raise typer.Exit(many.sweep(training.keywords(context.params), grid, as_json))


def tune(
    context: typer.Context,
    algo: Algo,
    env: Env = None,
    search: Annotated[
        list[str] | None,
        text("KEY=A,B|A..B|log:A..B", "An option to vary; by default the usual ones."),
    ] = None,
    trials: Annotated[
        int | None, text("N", "Sets of options to try in all; 20 by default.")
    ] = None,
    seeds: Annotated[
        Text, text("0,1,2|0-9", "The seeds of each trial; 100-102 by default.")
    ] = None,
    prune: Annotated[
        bool | None, Option("--prune/--no-prune", help="End poor trials early.")
    ] = None,
    out: SharedOut = None,
    overwrite: Afresh = False,
    jobs: Jobs = None,
    ray_address: JobsRay = None,
    steps: Steps = None,
    bounds: Bounds = None,
    cost_limit: CostLimit = None,
    data: Data = None,
    columns: Columns = None,
    action_space: ActionSpace = None,
    endings: Endings = None,
    action_scale: ActionScale = None,
    download: Download = False,
    env_arg: EnvArgs = None,
    preprocess: Preprocess = None,
    eval_env: EvalEnv = None,
    init: Init = None,
    encoder: Encoder = None,
    preset: Preset = None,
    backend: Backend = None,
    config: Config = None,
    sets: Sets = None,
    callback: Callback = None,
    progress: Progress = None,
    as_json: Json = False,
) -> None:
    """Search for good options, and write them for `train --config`. Repeat it to go on."""
    from canter.cli import many, training

    raise typer.Exit(many.tune(training.keywords(context.params), search, as_json))
