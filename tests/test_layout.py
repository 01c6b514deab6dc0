"""The shape of the source. `lint-imports` holds the order of the rooms."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
TREES = {path: ast.parse(path.read_bytes()) for path in (ROOT / "synth").rglob("*.py")}


def nodes(*kinds):
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, kinds):
                yield f"{path.relative_to(ROOT)}:{node.lineno}", node


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("synth", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(TREES)


def test_each_room_has_its_tests():
    rooms = {path.parent.name for path in (ROOT / "synth").glob("*/__init__.py")}
    tested = {path.relative_to(ROOT).parts[1] for path in ROOT.glob("tests/*/**/test_*.py")}
    assert tested == rooms | {"compatibility"}


def test_no_function_is_longer_than_a_screen():
    functions = nodes(ast.FunctionDef, ast.AsyncFunctionDef)
    assert [place for place, node in functions if node.end_lineno - node.lineno >= 80] == []
