"""A cross-encoder reads the query together with each of the first results, which tells more than two vectors can."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.memory.retrieval.encoder import Network, speaker_of
from housekey.memory.retrieval.traits import Trait

# Its time goes by tokens, so of long records it reads fewer.
MAX_RERANKED, _TOKENS_IN_ALL, _MAX_TOKENS = 30, 1300, 192
_MAX_QUERY, _MAX_CHARACTERS = 300, 1200
# A turn is read after so many words of those before it, since "Biscuit!" says little by itself.
TURNS_OF_CONTEXT, _WORDS_OF_CONTEXT = 3, 20
# For each unit of its score, beside the weights in ranking.py. It judges likeness too, and takes over a share.
_WEIGHT, _SHARE_OF_LIKENESS = 0.45, 0.3


class Candidate(NamedTuple):
    position: int
    score: float
    # The part of the score that is for words and meaning.
    likeness: float
    # The positions of the turns before it, in order.
    context: Sequence[int]


def _passage(candidate: Candidate, rows: Mapping[int, Row]) -> str:
    row = rows[candidate.position]
    before = " ".join(rows[position].text[-_MAX_CHARACTERS:] for position in candidate.context if position in rows)
    heading = f"{speaker_of(row)} {row.title}".strip()
    return " ".join([*before.split()[-_WORDS_OF_CONTEXT:], heading + ":" * bool(heading), row.text[:_MAX_CHARACTERS]])


class Reranker:
    def __init__(self, folder: Path) -> None:
        self._network = Network(folder, _MAX_TOKENS)
        if self._network.run(self._network.tokenizer.encode(("Does it work?", "It works."))).size != 1:
            raise StateError("it is no cross-encoder with one score")

    def reorder(
        self, query: str, candidates: Sequence[Candidate], rows: Mapping[int, Row], threads: Executor
    ) -> list[Candidate]:
        """Those that it reads share out their places. It reads English only, so other records keep theirs."""
        pairs, left = {}, _TOKENS_IN_ALL
        for place, candidate in enumerate(candidates[:MAX_RERANKED]):
            if left > 0 and not rows[candidate.position].traits & Trait.FOREIGN:
                pairs[place] = self._network.tokenizer.encode((query[:_MAX_QUERY], _passage(candidate, rows)))
                left -= len(pairs[place])
        scores = {
            place: candidates[place].score - _SHARE_OF_LIKENESS * candidates[place].likeness + _WEIGHT * output.item()
            for place, output in zip(pairs, threads.map(self._network.run, pairs.values()), strict=True)
        }
        best = iter(sorted(scores, key=lambda place: -scores[place]))
        return [candidates[next(best) if place in scores else place] for place in range(len(candidates))]
