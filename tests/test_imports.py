import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    """import-linter compares only siblings, so it misses a circle through an `__init__.py`."""
    graph = grimp.build_graph("pipeline", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises for a circle
    assert order.index("pipeline.core.settings") < order.index("pipeline.cli")
