"""The commands that use a trained policy."""

from pathlib import Path
from typing import Annotated

from typer import Option

from canter.cli.flags import (
    ActingSets,
    Bounds,
    Encoder,
    Env,
    EnvArgs,
    EpisodeSeed,
    EpisodeSteps,
    Format,
    Json,
    Overwrite,
    OwnAlgo,
    PolicyPath,
    Trust,
    Which,
    text,
)


def evaluate(
    folder: PolicyPath,
    env: Env = None,
    episodes: Annotated[int, Option(metavar="N", help="Episodes to play.")] = 10,
    video: Annotated[Path | None, text("FILE", "Film them, as a .gif or an .mp4.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace --video even if it is not a video of Canter's.")
    ] = False,
    sets: ActingSets = None,
    seed: EpisodeSeed = 0,
    env_arg: EnvArgs = None,
    max_episode_steps: EpisodeSteps = None,
    which: Which = "latest",
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    encoder: Encoder = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Score a policy, by default on the environment that it was trained for."""
    from canter.cli import scoring

    loading = {"which": which, "bounds": bounds, "algo": algo, "encoder": encoder, "trust": trust}
    playing = {
        "episodes": episodes,
        "seed": seed,
        "max_episode_steps": max_episode_steps,
        "video": video,
        "overwrite": overwrite,
    }
    scoring.evaluate(folder, env, env_arg, sets, loading, playing, as_json)


def record(
    folder: PolicyPath,
    episodes: Annotated[int, text("N", "Episodes to play.")],
    out: Annotated[Path, text("FILE", "Where to write the data set.")],
    env: Env = None,
    explore: Annotated[bool, Option("--explore", help="Act as in training.")] = False,
    sets: ActingSets = None,
    seed: EpisodeSeed = 0,
    file_format: Format = "canter",
    overwrite: Overwrite = False,
    env_arg: EnvArgs = None,
    max_episode_steps: EpisodeSteps = None,
    which: Which = "latest",
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    encoder: Encoder = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Play a policy, and write the episodes as a data set."""
    from canter.cli import datasets

    loading = {"which": which, "bounds": bounds, "algo": algo, "encoder": encoder, "trust": trust}
    playing = {
        "episodes": episodes,
        "seed": seed,
        "explore": explore,
        "max_episode_steps": max_episode_steps,
    }
    saving = {"out": out, "format": file_format, "overwrite": overwrite}
    datasets.record(folder, env, env_arg, sets, loading, playing, saving, as_json)


def export(
    folder: PolicyPath,
    out: Annotated[Path, text("FILE", "Where to write the model.")],
    overwrite: Overwrite = False,
    sets: ActingSets = None,
    which: Which = "latest",
    bounds: Bounds = None,
    algo: OwnAlgo = None,
    encoder: Encoder = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Write a policy as an ONNX model, and check it in ONNX Runtime."""
    from canter.cli import exporting

    loading = {"which": which, "bounds": bounds, "algo": algo, "encoder": encoder, "trust": trust}
    exporting.export(folder, out, overwrite, sets, loading, as_json)
