"""Which records hold each word of a query, in any of its forms or with a slip of the finger."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np
from sqlalchemy.engine import Connection

from housekey.formats.language.forms import query_forms, slips_of
from housekey.formats.language.words import stems_of
from housekey.memory.retrieval import word_index
from housekey.memory.retrieval.catalog import Catalog, Mask, Slots

_MAX_TERMS, _MAX_RESPELT = 48, 12
# The same slip is not made more often than this.
_MAX_MISTYPED_RECORDS = 3
_MIN_PART = 3


class Matcher:
    """`is_word` is a dictionary of common words, if a model is at hand to lend one."""

    def __init__(self, connection: Connection, catalog: Catalog, visible: Mask, is_word: Callable[[str], bool] | None):
        self._connection, self._catalog, self._visible, self._is_word = connection, catalog, visible, is_word

    def holders(self, terms: Iterable[str]) -> Slots:
        """The visible records that hold any of the terms."""
        if not (known := self._catalog.known(terms)):
            return np.zeros(0, np.int64)
        slots = self._catalog.slots_of(word_index.holders(self._connection, self._catalog.owner, *known))
        return slots[(slots >= 0) & self._visible.take(slots)]

    def match(self, query: str, loosely: bool) -> dict[str, Slots]:
        """By the plain term of each word."""
        forms = query_forms(query, _MAX_TERMS)
        found = {term: self.holders({term, *others}) for term, (_, others) in forms.items()}
        if not loosely:
            return found
        spelt = [(term, word) for term, (word, _) in forms.items() if term not in self._catalog.speakers][:_MAX_RESPELT]
        more = [(term, self._mistyped(word, is_held=len(found[term]) > 0)) for term, word in spelt]
        # "Ice cream" finds "icecream".
        for (first, head), (second, tail) in pairwise(spelt):
            joined = self.holders(stems_of([head + tail]))
            more += [(first, joined), (second, joined)]
        for term, slots in more:
            if len(slots):
                found[term] = np.union1d(found[term], slots)
        return found

    def _mistyped(self, word: str, is_held: bool) -> Slots:
        """One of the two spellings must be no word, so that "horse" never finds "house"."""
        is_word, none = self._is_word or (lambda word: False), np.zeros(0, np.int64)
        if is_held and not is_word(word):
            return none
        slips = list(slips_of(word))
        terms = dict(zip(slips, stems_of(slips), strict=True))
        known = set(self._catalog.known(terms.values()))
        near = {slip: term for slip, term in terms.items() if term in known}
        if is_word(word):
            real = {term for slip, term in near.items() if is_word(slip) or is_word(term)}
            each = [self.holders([term]) for term in set(near.values()) - real]
            return np.concatenate([none, *(slots for slots in each if len(slots) <= _MAX_MISTYPED_RECORDS)])
        meant = {term for slip, term in near.items() if is_word(slip)} or set(near.values())
        return self.holders(meant) if meant else self._in_two(word)

    def _in_two(self, word: str) -> Slots:
        """So that "icecream" finds "ice cream"."""
        for place in range(_MIN_PART, len(word[:30]) - _MIN_PART + 1):
            if len(parts := self._catalog.known(stems_of([word[:place], word[place:]]))) == 2:
                return np.intersect1d(self.holders(parts[:1]), self.holders(parts[1:]))
        return np.zeros(0, np.int64)
