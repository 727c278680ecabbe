"""The cosine of a query with every record. At one person's scale that is quick, and an index would miss some."""

from collections.abc import Iterator, Sequence

import numkong
import numpy as np
from numpy.typing import NDArray

from housekey.memory.retrieval.encoder import Vector

# Blocks let the matrix grow without a second copy of it.
_BLOCK_ROWS = 4096


def _in_bytes(vectors: Vector) -> tuple[NDArray[np.int8], Vector]:
    """Each row, and the factor that restores it."""
    scales = np.abs(vectors).max(axis=1) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales


class Matrix:
    """One model's vectors, by slot. Reading them is most of a search's time, so each number gets one byte."""

    def __init__(self) -> None:
        self._blocks: dict[int, tuple[NDArray[np.int8], Vector]] = {}

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def put(self, slots: Sequence[int], vectors: Sequence[NDArray[np.float16] | None]) -> None:
        made: Iterator[tuple[NDArray[np.int8], float]] = iter(())
        if known := [vector for vector in vectors if vector is not None]:
            made = zip(*_in_bytes(np.array(known, np.float32)), strict=True)
        for slot, given in zip(slots, vectors, strict=True):
            number, row = divmod(slot, _BLOCK_ROWS)
            vector, scale = (None, 0) if given is None else next(made)
            if vector is not None and number not in self._blocks:
                self._blocks[number] = np.zeros((_BLOCK_ROWS, len(vector)), np.int8), np.zeros(_BLOCK_ROWS, np.float32)
            if block := self._blocks.get(number):
                block[0][row], block[1][row] = 0 if vector is None else vector, scale
        for number in {slot // _BLOCK_ROWS for slot in slots} & self._blocks.keys():
            if not self._blocks[number][1].any():
                del self._blocks[number]

    def cosines(self, query: Vector, count: int) -> Vector:
        """0 for a slot without a vector."""
        result, (asked, scale) = np.zeros(count + _BLOCK_ROWS, np.float32), _in_bytes(query[None])
        for number, (block, scales) in self._blocks.items():
            products = np.asarray(numkong.cdist(asked, block, metric="dot"))[0]
            result[number * _BLOCK_ROWS : (number + 1) * _BLOCK_ROWS] = products * scales
        return result[:count] * scale
