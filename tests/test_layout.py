"""The layout's rules that import-linter does not hold."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import canter

SOURCE = Path(canter.__file__).parent


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("canter", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_no_module_reads_a_private_member_that_its_package_does_not_define():
    of_libraries = "_replace", "_asdict", "_fields", "_make", "_field_defaults", "_exit"
    unavoidable = "_private", "_trial_id", "_add_info"  # of Ray, Optuna and Gymnasium
    for package in (x for x in SOURCE.iterdir() if (x / "__init__.py").exists()):
        texts = [file.read_text("utf-8") for file in package.rglob("*.py")]
        own = {*re.findall(r"(?:def |self\.|^ *)(_\w+)", "\n".join(texts), re.MULTILINE)}
        nodes = (node for text in texts for node in ast.walk(ast.parse(text)))
        read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        private = {name for name in read if re.match("_[a-z]", name)}
        assert private <= {*own, *of_libraries, *unavoidable}, package.name
