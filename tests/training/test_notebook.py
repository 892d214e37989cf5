import nbformat
import pytest
from nbclient import NotebookClient

CELL = """
import warnings
import canter
warnings.filterwarnings("ignore", "The (policy earns|return fell)")  # so short a run fails
options = dict(steps=4000, net_arch=[8], eval_episodes=1, out="run")
run = canter.train("dqn", "CartPole-v1", **options)
canter.train("dqn", "CartPole-v1", progress=False, **options | {"out": None})
canter.report(run)
"""


@pytest.mark.slow
def test_a_notebook_shows_one_bar_and_nothing_on_standard_error(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = notebook.cells[0].outputs
    assert [output for output in outputs if "data" not in output] == []
    *notes, bar, report = (output.data for output in outputs)
    assert "dqn on CartPole-v1" in notes[0]["text/plain"]
    assert all(note.keys() == {"text/plain"} for note in notes)
    assert bar["text/html"].startswith('<progress value="4000" max="4000">')
    assert report["text/html"].startswith("<iframe")
