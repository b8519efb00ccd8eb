"""--scale, --missing and the profile."""

import json

import numpy as np
import pandas as pd
import pytest

import gpukm
from tests.data import in_mixed_units, with_gaps

TABLE = pd.DataFrame(with_gaps(in_mixed_units(200, 3)), columns=["a", "b", "income", "d", "e"])
DROPPED = int(TABLE.isna().any(axis=1).sum())


@pytest.fixture(params=["t.csv", "t.parquet"])
def table(request, run):
    TABLE.to_csv("t.csv", index=False)
    TABLE.to_parquet("t.parquet")
    return request.param


def test_fit_reports_the_librarys_profile_and_predict_applies_the_model(run, table):
    expected = gpukm.fit(TABLE, 3, scale="standard", missing="drop", random_state=0)
    line = f"fit {table} -k 3 --scale standard --missing drop --seed 0 --model m"
    facts = json.loads(run(f"{line} --json").stdout)
    assert (facts["rows"], facts["dropped"], facts["scale"]) == (200, DROPPED, "standard")
    assert facts["profile"] == expected.profile(TABLE).to_records()
    result = run(line)
    assert result.stdout.endswith(f"\n\n{expected.profile(TABLE)}\n")
    assert not result.stderr
    assert run(f"predict m {table}").stdout.split() == list(map(str, expected.labels))


def test_each_piece_of_advice_works(run, table):
    line = f"fit {table} -k 3"
    assert "fit with --missing drop" in run(line, status=1).stderr
    note = run(f"{line} --missing drop").stderr
    assert "Note: 'income' holds 99.9% of the variance" in note
    assert "use --scale standard" in note
    assert not run(f"{line} --missing drop --scale standard").stderr


def test_choose_k_describes_the_best_fit(run):
    np.save("X.npy", TABLE.to_numpy())
    line = "choose-k X.npy -k 2-4 --scale robust --missing drop --seed 0 --no-improve --model m"
    facts = json.loads(run(f"{line} --json").stdout)
    assert (facts["best_k"], facts["dropped"], len(facts["profile"])) == (3, DROPPED, 3)
    assert (gpukm.load("m").scale, gpukm.load("m").missing) == ("robust", "drop")


def test_a_wide_profile_is_given_only_on_request(run):
    np.save("X.npy", np.eye(3, 6000))
    np.save("D.npy", 1 - np.eye(3))
    assert "profile" not in json.loads(run("fit X.npy -k 2 --json").stdout)
    assert "set apart by" in run("fit X.npy -k 2 --profile").stdout
    assert "set apart by" not in run("fit D.npy -k 2 --no-profile").stdout
    line = "fit D.npy -k 2 --method medoids --metric precomputed --profile"
    assert "--profile needs" in run(line, status=2).stderr
