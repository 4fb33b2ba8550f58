"""The checksum of a safetensors file: a CRC-32 of its metadata, its tensors and their names."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

KEY = "checksum"
BLOCK_BYTES = 2**24


def of_arrays(metadata: Mapping[str, str], tensors: Mapping[str, NDArray[Any]]) -> str:
    return _checksum(
        metadata,
        {name: (x.shape, [x.reshape(-1).view(np.uint8)]) for name, x in tensors.items()},
    )


def of_file(path: Path) -> str:
    """Read in blocks, since a replay may take most of the memory. The layout must be valid."""
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        metadata, data_start = entries.pop("__metadata__"), file.tell()

        def blocks(first: int, end: int) -> Iterator[bytes]:
            file.seek(data_start + first)
            for start in range(first, end, BLOCK_BYTES):
                yield file.read(min(BLOCK_BYTES, end - start))

        tensors = {name: (e["shape"], blocks(*e["data_offsets"])) for name, e in entries.items()}
        return _checksum(metadata, tensors)


def _checksum(metadata: Mapping[str, str], tensors: Mapping[str, tuple[Any, Iterable[Any]]]) -> str:
    crc = zlib.crc32(json.dumps(sorted(i for i in metadata.items() if i[0] != KEY)).encode())
    for name, (shape, blocks) in sorted(tensors.items()):
        crc = zlib.crc32(json.dumps([name, list(shape)]).encode(), crc)
        for block in blocks:
            crc = zlib.crc32(block, crc)
    return f"crc32:{crc:08x}"
