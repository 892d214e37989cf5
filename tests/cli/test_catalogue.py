"""What is listed: every name that DI-engine registers, and the manual's page of algorithms."""

import json
import runpy

import pytest
from helpers import TESTS, run_python

from canter.algos.registry import RECORDERS, REGISTRY, find
from canter.cli import overview
from canter.cli.listing import overview_text

DI_ENGINE = """
bdq mdqn dqn dqn_stdim dqfd c51 qrdqn iqn fqf rainbow r2d2 r2d2_gtrxl r2d2_collect_traj r2d3 sqn sql
ppo happo ppo_stdim ppo_pg ppo_offpolicy offppo_collect_traj pg a2c impala ppg_offpolicy ppg madqn
ddpg td3 td3_vae td3_bc sac mbsac stevesac dreamer cql discrete_cql dt qmix wqmix collaq coma atoc
acer qtran ngu d4pg pdqn discrete_sac sqil_sac ibc bcq edac pd bc prompt_pg
"""


def test_canter_list_holds_all_57_of_di_engines_names():
    names = set(DI_ENGINE.split())
    listed = {e["name"]: e for e in json.loads(run_python("-m", "canter", "list", "--json").stdout)}
    assert (len(names), names - listed.keys()) == (57, set())
    assert all(f"{name}_command" in listed[name]["aliases"] for name in names)
    assert all(find(f"{name}_command").about.name == name for name in names - {*RECORDERS})


@pytest.mark.parametrize("algo", REGISTRY)
def test_each_has_a_published_score(algo):
    assert f"| `{algo}` " in (TESTS.parent / "docs" / "results.md").read_text(encoding="utf-8")


def test_the_page_of_algorithms_is_current():
    catalogue = runpy.run_path(str(TESTS.parent / "docs" / "catalogue.py"))
    written = catalogue["PAGE"].read_text(encoding="utf-8")
    assert written == catalogue["page"](), "run `make catalogue`"
    assert all(f"\n### {name}\n" in written for name in REGISTRY)


def test_the_list_is_current_and_needs_no_jax():
    assert overview.FILE.read_text(encoding="utf-8") == overview_text(), "run `make catalogue`"
    imported = run_python("-X", "importtime", "-m", "canter", "list").stderr
    assert "rich.table" in imported
    assert "jaxlib" not in imported
