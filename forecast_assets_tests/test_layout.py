import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import forecast_assets


def test_no_two_classes_share_a_name():
    sources = Path(forecast_assets.__file__).parent.rglob("*.py")
    names = Counter(name for path in sources for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_module_imports_itself_by_way_of_others():
    """An import inside a function counts too. The layers in pyproject.toml only order the top-level packages."""
    graph = grimp.build_graph("forecast_assets", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
