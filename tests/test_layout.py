import re
from pathlib import Path

import funding_bt

LAYERS = [
    "mechanism",
    "distributions",
    "market",
    "readers",
    "adapters",
    "data",
    "models",
    "runs",
    "evaluation",
    "engine",
    "strategy",
    "studies",
    "report",
    "api",
    "cli",
]


def imports(layer):
    for path in (Path(funding_bt.__file__).parent / layer).rglob("*.py"):
        yield from re.findall(r"(?:from|import) funding_bt\.(\w+)", path.read_text())


def test_imports_flow_one_way():
    for position, layer in enumerate(LAYERS):
        assert not set(imports(layer)) & set(LAYERS[position + 1 :]), layer


def test_evaluation_knows_no_model():
    assert "mechanism" in imports("evaluation")
    assert not {"models", "engine"} & set(imports("evaluation"))
