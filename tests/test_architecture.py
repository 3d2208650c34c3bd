"""Imports follow the layers of docs/engine.md, and have no cycle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pcareg_accessor

ROOT = Path(pcareg_accessor.__file__).parent
LAYERS = ["validation", "limits", "options", "engine", "estimators", "windows", "estimation"]
LAYERS += ["results", "frontends", "dask", "sample"]


def read_import_graph():
    """Return the modules that each module imports, lazily or not."""
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.rglob("*.py")}
    graph = {name: set() for name in paths if not name.endswith("__init__")}
    for name, imported in graph.items():
        package = f"{ROOT.name}.{name}".rpartition(".")[0]
        for node in ast.walk(ast.parse(paths[name].read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(f"external.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(f"external.{node.module}")
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                candidates = base, *(f"{base}.{alias.name}" for alias in node.names)
                imported.update({c.partition(".")[2] for c in candidates}.intersection(paths))
    return graph


GRAPH = read_import_graph()
EDGES = [(a.split("."), b.split(".")) for a, imported in GRAPH.items() for b in imported]


def test_modules_and_engine_packages_have_no_cycle():
    packages = TopologicalSorter()
    for a, b in EDGES:
        if a[0] == b[0] == "engine" and len(a) == len(b) == 3 and a[1] != b[1]:
            packages.add(a[1], b[1])
    order = list(packages.static_order())
    assert order.index("moments") < order.index("stages") < order.index("inference")
    assert set(TopologicalSorter(GRAPH).static_order()) > set(GRAPH)


def test_layers_import_only_lower_layers():
    pairs = {(a[0], b[0]) for a, b in EDGES if b[0] != "external"}
    assert ("frontends", "results") in pairs
    assert [(a, b) for a, b in pairs if LAYERS.index(a) < LAYERS.index(b)] == []


def test_engine_imports_no_labelled_library():
    libraries = {b[1] for a, b in EDGES if a[0] == "engine" and b[0] == "external"}
    assert "numba" in libraries and libraries.isdisjoint({"pandas", "xarray", "dask"})
