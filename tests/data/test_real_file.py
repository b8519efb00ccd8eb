"""CI cannot pass by skipping the tests of real data when it was given the folder."""

import pytest

from tests.data import real_file


@pytest.mark.parametrize(
    ("ci", "named", "outcome"),
    [("true", True, pytest.fail), ("true", False, pytest.skip), ("", True, pytest.skip)],
)
def test_a_missing_file_fails_only_in_ci_with_a_folder(ci, named, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("GPUKM_DATA", str(tmp_path) if named else "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as caught:
        real_file("mnist.npz")
    assert caught.type is outcome.Exception
