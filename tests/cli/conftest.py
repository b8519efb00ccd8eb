import pytest
from click.testing import CliRunner

from gpukm.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    return run
