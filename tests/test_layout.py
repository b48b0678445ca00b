import re
from pathlib import Path

import funding_bt

PACKAGE = Path(funding_bt.__file__).parent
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
    for path in (PACKAGE / layer).rglob("*.py"):
        yield from re.findall(r"(?:from|import) funding_bt\.(\w+)", path.read_text())


def test_imports_flow_one_way():
    for position, layer in enumerate(LAYERS):
        assert not set(imports(layer)) & set(LAYERS[position + 1 :]), layer


def test_evaluation_knows_no_model():
    assert "runs" in imports("evaluation")
    assert not {"models", "engine"} & set(imports("evaluation"))


def test_the_command_line_uses_only_the_public_api():
    used = {
        name
        for path in (PACKAGE / "cli").glob("*.py")
        for name in re.findall(r"funding_bt\.(\w+)", path.read_text())
    }
    assert used - {"cli"} <= set(funding_bt.__all__)


def test_the_shared_helpers_import_no_package():
    for path in PACKAGE.glob("[!_]*.py"):
        assert not set(re.findall(r"funding_bt\.(\w+)", path.read_text())) & set(LAYERS), path
