"""Films of an environment's own `render`, written frame by frame as a GIF or an MP4."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from canter.core.errors import EnvError, OptionError
from canter.envs.factory import EnvFactory
from canter.envs.gym.sync import SyncVecEnv
from canter.envs.vec_env import VecEnv
from canter.system.extras import import_extra, needs_extra
from canter.system.files import replacing
from canter.system.imports import import_attribute

MODE = "rgb_array"
MARK = "Filmed by Canter"
USUAL_RATE = 30
HIGHEST_GIF_RATE = 50  # browsers slow a quicker one down

Write = Callable[[np.ndarray], None]


def with_rendering(env: Any, env_kwargs: Any) -> Any:
    """Return `env_kwargs`, with a render mode if what makes the environment takes one."""
    maker = import_attribute(env, required=False) if isinstance(env, str) and ":" in env else env
    maker = getattr(maker, "parallel_env", maker)
    takes_mode = maker is None or isinstance(maker, str)
    if inspect.isclass(maker) or (callable(maker) and not hasattr(maker, "step")):
        keywords = inspect.signature(maker).parameters.values()
        takes_mode = any(k.name == "render_mode" or k.kind == k.VAR_KEYWORD for k in keywords)
    if not (takes_mode and isinstance(env_kwargs, dict | None)):
        return env_kwargs
    return (env_kwargs or {}) | {"render_mode": MODE}


@contextmanager
def recording_video(
    path: Path, factory: EnvFactory, vec_env: VecEnv
) -> Iterator[Callable[[], None]]:
    """Yield the function that takes a frame."""
    if path.suffix.lower() not in _WRITERS:
        raise OptionError(f"The name of a video ends in .gif or .mp4, unlike {path}.")
    if not isinstance(vec_env, SyncVecEnv):
        raise EnvError("A video needs one Python environment: no vector environment or JaxEnv.")
    metadata = getattr(factory.instance, "metadata", None) or {}
    shapes = set()

    def take() -> None:
        frame = _frame(vec_env)
        shapes.add(frame.shape)
        if len(shapes) > 1:
            raise EnvError(f"A video needs frames of one size, but render gave {sorted(shapes)}.")
        write(frame)

    writer, rate = _WRITERS[path.suffix.lower()], metadata.get("render_fps") or USUAL_RATE
    with replacing(path) as partial, writer(partial, max(round(rate), 1)) as write:
        yield take


def _frame(vec_env: SyncVecEnv) -> np.ndarray:
    try:
        frame = vec_env.render()
    except EnvError as error:
        if type(error.__cause__).__name__ == "DependencyNotInstalled":
            raise EnvError(needs_extra("Drawing this environment", "video")) from error
        raise
    if not (isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.shape[2] in (3, 4)):
        found = f"the shape {frame.shape}" if isinstance(frame, np.ndarray) else repr(frame)[:40]
        raise EnvError(
            f"A video needs render() to return an image of (height, width, 3), not {found}. Make "
            f'the environment with render_mode="{MODE}".'
        )
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    return np.ascontiguousarray(frame[..., :3].clip(0, 255), np.uint8)


@contextmanager
def _gif(path: Path, rate: int) -> Iterator[Write]:
    """Pillow's own `save` would hold every frame in memory."""
    from PIL import GifImagePlugin, Image

    every, count = -(-rate // HIGHEST_GIF_RATE), 0

    def write(frame: np.ndarray) -> None:
        nonlocal count
        if count % every == 0:
            image = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
            about = {"loop": 0, "comment": MARK}
            header = [] if count else GifImagePlugin.getheader(image, info=about)[0]
            timing = {"duration": round(100 * every / rate) * 10, "include_color_table": True}
            file.writelines([*header, *GifImagePlugin.getdata(image, **timing)])  # type: ignore[arg-type]
        count += 1

    with path.open("wb") as file:
        yield write
        file.write(b";")


@contextmanager
def _mp4(path: Path, rate: int) -> Iterator[Write]:
    av = import_extra("av", "An MP4", "video")

    def write(frame: np.ndarray) -> None:
        height, width, _ = frame.shape
        even = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), "edge")  # H.264 needs it
        if not (codec := stream.codec_context).is_open:
            codec.height, codec.width, _ = even.shape
        video.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))

    with av.open(str(path), "w", format="mp4") as video:
        video.metadata["comment"] = MARK
        stream = video.add_stream("h264", rate=rate)
        yield write
        video.mux(stream.encode())


_WRITERS = {".gif": _gif, ".mp4": _mp4}
