import re
from collections import Counter
from pathlib import Path

import forecast_assets


def test_no_two_classes_share_a_name():
    sources = Path(forecast_assets.__file__).parent.rglob("*.py")
    names = Counter(name for path in sources for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M))
    assert [name for name, count in names.items() if count > 1] == []
