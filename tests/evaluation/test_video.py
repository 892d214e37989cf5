from typing import ClassVar

import av
import numpy as np
import pytest
from helpers import train_small
from PIL import Image, ImageSequence
from tasks import Counter

import canter


class SampledIndices(Counter):
    """Grows redder with time. Its sides are odd, which H.264 does not take."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((21, 33, 3), [80 * self.t, 0, 0], np.uint8) if self.render_mode else None


@pytest.fixture(scope="module")
def policy():
    return train_small("dqn", Counter).policy


@pytest.mark.parametrize("name", ["film.gif", "film.MP4"])
def test_every_frame_of_every_episode_is_filmed(policy, tmp_path, name):
    path = tmp_path / "new" / name
    assert canter.evaluate(policy, SampledIndices, episodes=2, video=path).returns.tolist() == [
        3,
        3,
    ]
    if name.endswith("gif"):
        with Image.open(path) as film:
            frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]
            assert film.info["duration"] == 100
    else:
        with av.open(path) as film:
            frames = [frame.to_ndarray(format="rgb24") for frame in film.decode()]
            assert film.streams.video[0].average_rate == 10
    assert [frame[5, 5, 0] for frame in frames] == pytest.approx([0, 80, 160, 240] * 2, abs=8)


@pytest.mark.parametrize(
    ("env", "name", "cause"),
    [
        (SampledIndices, "film.avi", "ends in .gif or .mp4"),
        (SampledIndices(), "film.gif", 'render_mode="rgb_array"'),
        (Counter, "film.mp4", "raised in render: NotImplementedError"),
    ],
)
def test_a_video_that_cannot_be_made_leaves_the_old_file(policy, tmp_path, env, name, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(canter.CanterError, match=cause):
        canter.evaluate(policy, env, video=tmp_path / name, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["film.gif", "film.mp4"])
def test_only_a_film_of_canters_is_replaced_unasked(policy, tmp_path, name):
    (path := tmp_path / name).write_text("holiday")
    with pytest.raises(canter.CanterError, match="is not one of Canter's videos"):
        canter.evaluate(policy, SampledIndices, episodes=1, video=path)
    assert path.read_text() == "holiday"
    canter.evaluate(policy, SampledIndices, episodes=1, video=path, overwrite=True)
    short = path.stat().st_size
    canter.evaluate(policy, SampledIndices, episodes=3, video=path)
    assert path.stat().st_size > short
