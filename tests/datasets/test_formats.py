"""The same three episodes in each binary format, and the real files."""

import json
import pickle
import shutil
from functools import partial

import h5py
import minari
import numpy as np
import pytest
from datasets.test_arrays import BASE, FLAGS, SEEN, TERMINATED, TRUNCATED, WHOLE, moves
from gymnasium import spaces
from logs import SHARED, needs_shared_data

import canter
from canter import Dataset, load_dataset
from canter.core.arrays import arrays_in
from canter.datasets.ingest import raw_data as found
from canter.system.files import read_arrays, read_header, write_arrays
from canter.testing.logs import play
from canter.testing.tasks import Everything, Masked

pytestmark = pytest.mark.filterwarnings("ignore::canter.datasets.dataset.DataWarning")

D4RL = BASE | {"terminals": TERMINATED, "timeouts": TRUNCATED, "next_observations": SEEN + 1}
WITHOUT_NEXT = moves(Dataset.from_arrays(**BASE | FLAGS))


def as_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def as_npz(path, arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return path


def as_canter(path, arrays):
    Dataset.from_arrays(**arrays).save(path)
    return path


def test_d4rl_and_dsrl(tmp_path):
    more = {"costs": np.ones((7, 1)), "infos/qpos": SEEN, "metadata/algorithm": "SAC"}
    dataset = load_dataset(as_hdf5(tmp_path / "any name", D4RL | more))
    assert (moves(dataset), dataset.costs.tolist(), dataset.notes) == (WHOLE, [3, 3, 1], ())
    named = load_dataset(tmp_path / "any name", columns={"cost": "infos/qpos"})
    assert named.costs.tolist() == [3, 33, 20]


def test_d3rlpy_1_marks_two_rows_as_terminal(tmp_path):
    marks = {"terminals": np.isin(range(7), [1, 2, 6]), "episode_terminals": TERMINATED | TRUNCATED}
    arrays = BASE | marks | {"actions": 1.0 * BASE["actions"], "discrete_action": True}
    dataset = load_dataset(as_hdf5(tmp_path / "d.h5", arrays | {"version": "1.0"}))
    assert (moves(dataset), dataset.action_space) == (WITHOUT_NEXT, spaces.Discrete(3))


def test_d3rlpy_0_has_each_reward_in_the_next_row(tmp_path):
    arrays = {
        "observations": np.float32([[0], [1], [2], [5], [6], [7], [9]]),
        "actions": np.array([0, 1, 0, 1, 0, 0, 0]),
        "rewards": np.float32([0, 10, 20, 0, 60, 70, 0]),
        "terminals": np.isin(range(7), [2]),
        "episode_terminals": np.isin(range(7), [2, 5, 6]),
        "discrete_action": True,
    }
    found = load_dataset(as_hdf5(tmp_path / "d.h5", arrays)).arrays()
    names = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"
    assert np.column_stack([found[name] for name in names]).tolist() == [
        [0, 0, 10, 1, 0, 0],
        [1, 1, 20, 2, 1, 0],
        [5, 1, 60, 6, 0, 0],
        [6, 0, 70, 7, 0, 1],
    ]


def test_d3rlpy_2_numbers_its_episodes(tmp_path):
    arrays = {"num_episodes": 3, "version": "2.1"}
    for number, rows in enumerate([slice(3), slice(3, 6), slice(6, 7)]):
        arrays |= {f"{name}_{number}": x[rows].reshape(-1, 1) for name, x in BASE.items()}
        arrays[f"terminated_{number}"] = number != 1
    assert moves(load_dataset(as_hdf5(tmp_path / "d.h5", arrays))) == WITHOUT_NEXT


def test_omnisafe_has_one_flag_and_actions_in_the_unit_box(tmp_path):
    arrays = {"obs": SEEN, "next_obs": SEEN + 1, "action": np.linspace(-1, 1, 7)[:, None]}
    arrays |= {"reward": SEEN, "cost": SEEN, "done": 1.0 * (TERMINATED | TRUNCATED)[:, None]}
    path = as_npz(tmp_path / "d.npz", arrays)
    with pytest.warns(UserWarning, match="Assumed") as caught:
        assert load_dataset(path, action_space=(0, 4)).arrays()["actions"].max() == 4
    assert ["endings=" in str(w.message) for w in caught] == [True, False]
    settled = load_dataset(path, action_space=(-4, 4), action_scale="env", endings=3)
    assert (settled.arrays()["actions"].max(), settled.n_terminal, settled.notes) == (1, 1, ())


def test_stable_baselines_marks_only_starts(tmp_path):
    arrays = {"obs": SEEN, "actions": BASE["actions"][:, None], "rewards": BASE["rewards"]}
    arrays["episode_starts"] = np.isin(range(7), [0, 3, 6])
    dataset = load_dataset(as_npz(tmp_path / "d.npz", arrays), endings="terminated")
    assert (dataset.lengths.tolist(), dataset.action_space) == ([3, 3, 1], spaces.Discrete(3))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_opened(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 7)
    assert load_dataset(as_npz(tmp_path / "a.npz", D4RL | {"infos": trap})).n_transitions == 7
    with pytest.raises(canter.CanterError, match="'actions' is pickled"):
        load_dataset(as_npz(tmp_path / "b.npz", D4RL | {"actions": trap}))
    (tmp_path / "c.npz").write_bytes(pickle.dumps(trap))
    with pytest.raises(canter.CanterError, match="it is a pickle"):
        load_dataset(tmp_path / "c.npz")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("write", [as_hdf5, as_npz, as_canter])
@pytest.mark.parametrize("share", [0.1, 0.6, 0.99])
def test_a_cut_off_file(tmp_path, write, share):
    whole = write(tmp_path / "d", D4RL).read_bytes()
    (tmp_path / "d").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(canter.CanterError, match="damaged"):
        load_dataset(tmp_path / "d")


@pytest.mark.parametrize("write", [as_hdf5, as_npz, as_canter])
def test_more_than_fits_in_memory_is_refused_unread(tmp_path, write, monkeypatch):
    path = write(tmp_path / "d", D4RL)
    monkeypatch.setattr(found, "free_bytes", lambda: 9)
    with pytest.raises(canter.CanterError, match="GB of memory is free"):
        load_dataset(path)


@pytest.mark.parametrize("kind", ["canter", "minari"])
@pytest.mark.parametrize(
    "env", [partial(Everything, "continuous"), partial(Masked, "multi_discrete", "obs"), Masked]
)
def test_what_is_saved_comes_back_whole(tmp_path, env, kind):
    dataset = play(env, 23)
    dataset.save(tmp_path / "new/play-v0", format=kind)
    again = load_dataset(tmp_path / "new/play-v0")
    assert (again.observation_space, again.action_space) == (
        env().observation_space,
        env().action_space,
    )
    for (path, ours), (same, theirs) in zip(
        *map(arrays_in, (dataset.arrays(), again.arrays())), strict=True
    ):
        assert path == same
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"next_at": np.full(7, 99, np.int32)}, "point outside its observations"),
        ({"rewards": np.zeros(6, np.float32)}, "differ in length"),
        ({"rewards": np.full(7, np.nan, np.float32)}, "rewards hold a NaN"),
    ],
)
def test_canters_own_file_is_not_trusted(tmp_path, change, cause):
    path = as_canter(tmp_path / "d", D4RL)
    write_arrays(path, "data set", read_header(path, "data set"), read_arrays(path, "") | change)
    with pytest.raises(canter.CanterError, match=cause):
        load_dataset(path)


@pytest.fixture
def minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    Dataset.from_arrays(**D4RL).save(tmp_path / "team/three-v0", format="minari")
    return tmp_path / "team/three-v0"


def test_minari_by_id_or_by_any_folder(minari_folder, tmp_path):
    assert minari.load_dataset("team/three-v0").total_steps == 7
    for source in ("team/three-v0", minari_folder, minari_folder / "data", tmp_path):
        assert moves(load_dataset(source)) == WHOLE
    with pytest.raises(canter.CanterError, match="exists already"):
        load_dataset(minari_folder).save(minari_folder, format="minari")


def test_a_minari_info_that_is_named_must_be_there(minari_folder):
    with pytest.raises(canter.CanterError, match="infos have no 'hazard'"):
        load_dataset(minari_folder, columns={"costs": "hazard"})


def test_minari_downloads_only_when_asked(minari_folder, tmp_path, monkeypatch):
    fetch = lambda name: shutil.copytree(minari_folder, tmp_path / name)  # noqa: E731
    monkeypatch.setattr(minari, "download_dataset", fetch)
    with pytest.raises(canter.CanterError, match="download=True"):
        load_dataset("team/other-v1")
    assert load_dataset("team/other-v1", download=True).n_transitions == 7
    with pytest.raises(canter.CanterError, match="several Minari data sets"):
        load_dataset(tmp_path)


def test_a_minari_episode_that_lacks_an_observation_is_named(minari_folder):
    with h5py.File(minari_folder / "data/main_data.hdf5", "a") as file:
        file["episode_1/observations"] = file.pop("episode_1/observations")[:-1]
    with pytest.raises(canter.CanterError, match="episode 1 has 3 rows of observations"):
        load_dataset(minari_folder)


def test_minari_is_not_let_make_an_environment(minari_folder, monkeypatch):
    monkeypatch.setattr("gymnasium.make", lambda *_: pytest.fail("it was made"))
    file = minari_folder / "data/metadata.json"
    metadata = json.loads(file.read_text()) | {"env_spec": '{"id": "A-v0", "entry_point": "a:B"}'}
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(canter.CanterError, match="has no action_space"):
        load_dataset(minari_folder)


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "rows", "transitions", "episodes", "terminal", "mean_return"),
    [
        ("d3rlpy/cartpole_v1.1.0.h5", 99_866, 99_866 - 134, 1582, 1448, 63.1),
        ("d3rlpy/pendulum_v1.1.0.h5", 99_500, 99_000, 500, 0, -180.5),
        ("stable-baselines/expert_cartpole.npz", 49_527, 49_527 - 99, 100, 1, 495.3),
        ("stable-baselines/expert_pendulum.npz", 20_000, 19_900, 100, 0, -149.9),
        ("minari/D4RL/door/human-v2", 6729, 6729, 25, 0, 802.8),
        ("omnisafe/Test-v0.npz", 100, 100, 50, 50, 1.0),
        ("coach/coach_acrobot_dataset.csv", 9804, 9804, 30, 17, -326.2),
    ],
)
def test_the_real_files(name, rows, transitions, episodes, terminal, mean_return):
    dataset = load_dataset(SHARED / name)
    counts = dataset.lengths.sum(), dataset.n_transitions, dataset.n_episodes, dataset.n_terminal
    assert counts == (rows, transitions, episodes, terminal)
    assert dataset.returns.mean() == pytest.approx(mean_return, abs=0.05)
