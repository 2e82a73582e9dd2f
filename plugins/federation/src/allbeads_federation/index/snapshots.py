"""The snapshot file, which holds a store's complete records for random access.

Its layout is the bead count, then each bead's start and end offset (all as 64-bit integers), then the store's bytes.
"""

import json
import os
from collections.abc import Iterable, Sequence
lazy from array import array
lazy from itertools import chain

from allbeads_federation.index.database import DamagedIndexError
from allbeads_federation.index.schema import BEAD_INDEX_MASK
lazy from allbeads.records import BeadRecord

_INTEGER_SIZE = 8
_SPAN_SIZE = 2 * _INTEGER_SIZE


def write_snapshot_file(path: str, data: bytes, spans: Sequence[tuple[int, int]]) -> None:
    """Create a private snapshot file. `spans` has the start and end of each bead in `data`."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(array("Q", [len(spans), *chain.from_iterable(spans)]))
        file.write(data)


def read_snapshot_records(path: str, keys_and_ids: Iterable[tuple[int, str]]) -> list[BeadRecord]:
    """Return the records of some beads. Raise DamagedIndexError if the file is missing or does not match the ids."""
    records = []
    try:
        with open(path, "rb", buffering=0) as file:
            descriptor = file.fileno()
            file_size = os.fstat(descriptor).st_size
            [bead_count] = memoryview(file.read(_INTEGER_SIZE)).cast("Q")
            data_offset = _INTEGER_SIZE + bead_count * _SPAN_SIZE
            for key, bead_id in keys_and_ids:
                span_offset = _INTEGER_SIZE + (key & BEAD_INDEX_MASK) * _SPAN_SIZE
                start, end = memoryview(os.pread(descriptor, _SPAN_SIZE, span_offset)).cast("Q")
                if not (start < end <= file_size and bead_count < file_size):
                    raise ValueError(f"{path} is truncated")
                record: BeadRecord = json.loads(os.pread(descriptor, end - start, data_offset + start).decode())
                if record["id"] != bead_id:
                    raise ValueError(f"{bead_id} is not at its indexed position")
                records.append(record)
    except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
        raise DamagedIndexError(str(error)) from error
    return records
