"""surface.json is what the latest release offered, as scripts/public_surface.py prints it."""

import json
import re
from pathlib import Path

import forecast_assets
from scripts.public_surface import PAGE, documented, surface


def test_every_released_name_argument_command_flag_setting_view_and_column_is_still_there():
    released, now = json.loads(Path(__file__).with_name("surface.json").read_bytes()), surface()
    assert sorted(released.keys() - now.keys()) == []
    assert {key: lost for key, parts in released.items() if (lost := set(parts) - set(now[key]))} == {}
    for key, arguments in released.items():
        if key.startswith("python"):
            assert [name for name in now[key] if name in arguments] == arguments, key


def test_the_page_declares_what_the_package_exports_and_all_that_the_manual_imports():
    declared = set(documented())
    assert {name for module, name in declared if module == "forecast_assets"} == set(forecast_assets.__all__)
    for page in (PAGE.parents[1] / "README.md", *PAGE.parent.glob("*.md")):
        for module, names in re.findall(r"^from (forecast_assets\S*) import (.*)", page.read_text("utf-8"), re.M):
            assert {(module, name) for name in names.split(", ")} <= declared, page.name
