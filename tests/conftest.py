from pathlib import Path

import pytest
from click.testing import CliRunner

from funding_bt.cli.main import main

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def fresh_machine(tmp_path, monkeypatch):
    """Every test starts in an empty folder, as a user with no store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))
    monkeypatch.delenv("FUNDING_BT_STORE", raising=False)


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("real venue data is not distributed with the project (../shared/data)")
    return REAL_DATA


@pytest.fixture
def cli():
    """Run the command line. An exception that would be a traceback fails the test."""

    def run(command, *more, status=0):
        arguments = [*command.split(), *map(str, more)]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
