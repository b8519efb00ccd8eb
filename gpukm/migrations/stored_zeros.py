"""Up to release 0.2.0, a sparse matrix's stored zeros took part in its sums.

They could change the last bits, and so the hash by which a checkpoint knows its data.
"""

from pathlib import Path

from gpukm.io import archive

DROPPED = {"stored_zeros": "dropped"}  # among the settings of a later checkpoint of sparse rows


def are_kept_by(checkpoint: Path, newest_version: int) -> bool:
    if not checkpoint.exists():
        return False
    with archive.read(checkpoint, "checkpoint", newest_version) as (header, _):
        return not DROPPED.items() <= dict(header["settings"]).items()
