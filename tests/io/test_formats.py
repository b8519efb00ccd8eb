"""Every file format gives the array's result, and no damage gets past with a traceback."""

import bz2
import gzip
import io
import json
import lzma
import struct
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpukm
from tests.data import blobs

X = blobs(60, 4, 3, dtype=np.uint8)


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def vectors(dtype):
    return b"".join(struct.pack("<i", 4) + row.astype(dtype).tobytes() for row in X)


def zipped(file):
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("X.csv", TEXT)
        archive.writestr("__MACOSX/._X.csv", b"\0")


IDX = struct.pack(">HBB3I", 0, 8, 3, 60, 2, 2) + X.tobytes()
TEXT = pd.DataFrame(X, columns=list("abcd")).to_csv(index=False).encode()
FILES = {
    "X.npy": written(lambda file: np.save(file, X)),
    "images.npy": written(lambda file: np.save(file, X.reshape(60, 2, 2).astype(">i4"))),
    "fortran.npy": written(lambda file: np.save(file, np.asfortranarray(X))),
    "X.npz": written(lambda file: np.savez_compressed(file, X=X, y=X[:, 0])),
    "fortran.npz": written(lambda file: np.savez(file, np.asfortranarray(X))),
    "sparse.npz": written(lambda file: sparse.save_npz(file, sparse.csr_array(X))),
    "train-images-idx3-ubyte": IDX,
    "train-images-idx3-ubyte.gz": gzip.compress(IDX, mtime=0),
    "X.fvecs": vectors("<f4"),
    "X.bvecs": vectors("u1"),
    "X.parquet": written(pd.DataFrame(X, index=X[:, 0], columns=list("abcd")).to_parquet),
    "vectors.parquet": written(pd.DataFrame({"embedding": list(X)}).to_parquet),
    "X.ivecs": vectors("<i4"),
    "X.xlsx": written(
        lambda file: pd.DataFrame(X, columns=list("abcd")).to_excel(file, index=False)
    ),
    "X.CSV": TEXT,
    "X.data": TEXT,
    "X.dat": TEXT.replace(b",", b"  "),
    "X.tab.xz": lzma.compress(TEXT.replace(b",", b"\t")),
    "X.csv.bz2": bz2.compress(TEXT),
    "X.csv.zip": written(zipped),
    "X.tsv.gz": gzip.compress(TEXT.replace(b",", b"\t"), mtime=0),
}


@pytest.mark.parametrize("name", FILES)
def test_gives_the_arrays_result(run, name):
    Path(name).write_bytes(FILES[name])
    expected = gpukm.fit(X, 3, random_state=0)
    facts = json.loads(run(f"fit {name} -k 3 --seed 0 --labels labels.npy --json").stdout)
    assert facts["inertia"] == pytest.approx(expected.inertia, rel=1e-6)
    np.testing.assert_array_equal(np.load("labels.npy"), expected.labels)
    np.testing.assert_array_equal(expected.predict(name, memory_limit=8000), expected.labels)


@pytest.mark.parametrize("name", [name for name in FILES if name != "vectors.parquet"])
def test_columns_can_be_left_out(run, name):
    Path(name).write_bytes(FILES[name])
    run(f"fit {name} -k 1 --exclude 2-3 --centers centers.npy")
    np.testing.assert_allclose(np.load("centers.npy")[0], X[:, [0, 3]].mean(axis=0), rtol=1e-6)


OVERCLAIMING_FILES = {
    "X.idx": struct.pack(">HBB2I", 0, 8, 2, 2**32 - 1, 2**20) + bytes(9),
    "X.idx.gz": gzip.compress(struct.pack(">HBB2I", 0, 8, 2, 2**30, 784), mtime=0),
    "X.fvecs": struct.pack("<i", 2**31 - 1) + bytes(8),
    "X.npy": FILES["X.npy"].replace(b"(60, 4), }       ", b"(600000000, 4), }"),
}


@pytest.mark.parametrize("name", OVERCLAIMING_FILES)
def test_a_header_that_claims_too_much_is_refused(run, name):
    Path(name).write_bytes(OVERCLAIMING_FILES[name])
    assert "cut short" in run(f"fit {name} -k 1", 1).stderr


def mutated(content, random):
    place = int(random.integers(len(content) if random.random() < 0.5 else 40))
    junk = random.choice([random.bytes(3), b"\xff" * 4, b"\n", b'"', b";", b"9" * 9, b"-"])
    return random.choice(
        np.array(
            [
                content[:place],
                content[:place] + junk + content[place:],
                content[:place] + junk + content[place + len(junk) :],
                content[:place] + content[place + 2 :],
            ],
            object,
        )
    )


# These are read as another file here is, or a checksum refuses nearly all damage to them.
LIGHTLY_FUZZED = ["X.ivecs", "X.xlsx", "X.data", "X.dat", "X.tab.xz", "X.csv.bz2", "X.csv.zip"]
FUZZED = [name for name in FILES if name not in LIGHTLY_FUZZED]


@pytest.mark.parametrize(
    ("name", "rounds"),
    [(name, 40) for name in FUZZED]
    + [pytest.param(name, 600, marks=pytest.mark.slow) for name in FUZZED]
    + [pytest.param(name, 200, marks=pytest.mark.slow) for name in LIGHTLY_FUZZED],
)
def test_fuzzed_files_end_in_a_result_or_a_message_that_names_them(run, name, rounds):
    random = np.random.default_rng(rounds)
    for _ in range(rounds):
        Path(name).write_bytes(mutated(FILES[name], random))
        result = run(f"fit {name} -k 1 --init random --backend numpy", status=None)
        assert result.exit_code == 0 or (result.exit_code == 1 and name in result.stderr), (
            result.stderr
        )
