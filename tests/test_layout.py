"""The shape of the source tree."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = [
    file for top in ("darts_ext", "adapters", "explain") for file in (ROOT / top).rglob("*.py")
]


def module_of(file):
    parts = file.relative_to(ROOT).with_suffix("").parts
    name = ".".join(parts if parts[0] == "darts_ext" else ("darts_ext", *parts))
    return name.removesuffix(".__init__")


def test_no_modules_import_one_another_in_a_circle_even_for_types():
    modules = {module_of(file): ast.parse(file.read_text(encoding="utf-8")) for file in FILES}
    imports = {name: set() for name in modules}
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                wanted = (f"{node.module}.{alias.name}" for alias in node.names)
                imports[name] |= {one if one in modules else node.module for one in wanted}
    assert "darts_ext.base.module" in imports["darts_ext.base.model"]
    TopologicalSorter(imports).prepare()  # raises with the cycle


def test_no_folder_has_more_than_twelve_modules():
    counts = Counter(file.parent for file in FILES if file.name != "__init__.py")
    assert not {folder: count for folder, count in counts.items() if count > 12}
