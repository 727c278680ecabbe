"""Scores records for a query, as a weighted sum of signals. benchmarks/memory_recall.py measures a change to them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, tzinfo

import numpy as np
from numpy.typing import NDArray

from housekey.memory.retrieval.catalog import DAY, Catalog, Mask, Slots
from housekey.memory.retrieval.periods import Period
from housekey.memory.retrieval.traits import Trait

type Scores = NDArray[np.float32]

# The best match by words gets this much, and the best conversation as a whole this much more.
_WORDS, _WHOLE_CONVERSATION = 4.2, 1.8
# How much of a word counts for the two turns after it, which may answer it, and the two before it.
_CARRIED_FORWARD, _CARRIED_BACK = (0.6, 0.4), (0.3, 0.2)
# For each standard deviation of cosine: its own, that of a question just before it, and that of the turns around it.
_MEANING, _QUESTION_BEFORE, _TWO_BEFORE, _ONE_AFTER = 0.5, 0.25, 0.2, 0.1
_SPEAKER, _PERIOD, _TELLS_WHEN = 2.5, 3.5, 2.4
# A thing is mostly explained where it first comes up.
_TELLS_OF_PERIOD, _NEW_TERMS, _NAMES_SOMETHING, _DATES_SOMETHING = 1.5, 0.45, 0.4, 0.25
_TELLS_OF_SELF, _OPENS_CONVERSATION, _ENDS_ASKING = 0.55, 0.4, -0.4
# "Same lol" seldom is the answer. Past so many words, length says nothing.
_LENGTH, _FULL_LENGTH = 0.7, 15
# Small beside the rest, so that an unused record fades among its equals and is still found by its words.
_RECENCY, _HALF_LIFE_DAYS, _USE, _CONFIDENCE = 0.3, 180, 0.1, 0.5
_MAX_COUNTED_READS = 10
# What happened is often told in the days after it, and seldom long before.
_DAYS_BEFORE_PERIOD, _DAYS_AFTER_PERIOD = 2, 7
# After this many of those spans, nothing is left of the bonus.
_FADED = 6
_SATURATION, _LENGTH_WEIGHT, _PLAIN_LENGTH_WEIGHT = 1.2, 0.3, 0.75
# Below this, a record that shares no word with the query is no match.
_MIN_COSINE, _MIN_COSINE_IF_OBSCURE = 0.25, 0.4
# Old talk is put before a run unasked only if it is this close, or holds this many of its words, or most of them.
_MIN_COSINE_OF_TALK, _MIN_WORDS_OF_TALK = 0.45, 3
_MIN_SPREAD = 0.02
# The lesser signals are worked out only for this many of the best by the main ones.
_SHORTLIST = 2000


@dataclass(frozen=True)
class Evidence:
    """What the indexes say about one query. Only visible records are in it."""

    visible: Mask
    # For each term, the slots that hold it.
    holders: Sequence[Slots]
    # 0 where there is no vector. It is asked for last, since another thread may still be at work on it.
    cosines: Callable[[], Scores]
    # Said by someone whom the query names.
    by_speaker: Mask
    periods: Sequence[Period]
    # Those that tell of a day in them, whenever they were said.
    on_those_days: Slots
    # The query has no common word, so it may be nonsense, which is a little like everything.
    is_obscure: bool
    asks_when: bool
    now: datetime


def _rarity(count: int, total: int) -> float:
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


def _saturated(count: Scores | float, damping: Scores | float = 1) -> Scores:
    return np.asarray(count * (_SATURATION + 1) / (count + _SATURATION * damping), np.float32)


def _damping(catalog: Catalog, evidence: Evidence, weight: float) -> Scores:
    mean = max(float((catalog["length"] * evidence.visible).sum() / np.count_nonzero(evidence.visible)), 1)
    return np.asarray(1 - weight + weight / mean * catalog["length"], np.float32)


def plain_bm25(catalog: Catalog, evidence: Evidence) -> Scores:
    scores, total = np.zeros(len(catalog), np.float32), int(evidence.visible.sum())
    damping = _damping(catalog, evidence, _PLAIN_LENGTH_WEIGHT)
    for slots in evidence.holders:
        scores[slots] += _rarity(len(slots), total) * _saturated(1, damping[slots])
    return scores


def _words_in_context(catalog: Catalog, evidence: Evidence) -> tuple[Scores, Scores]:
    """BM25 over each record with its neighbours, and over each whole conversation."""
    session_count, total = int(catalog.session.max()) + 1, int(np.count_nonzero(evidence.visible))
    scores, session_scores = np.zeros(len(catalog), np.float32), np.zeros(session_count, np.float32)
    counts, damping = np.zeros(len(catalog), np.float32), _damping(catalog, evidence, _LENGTH_WEIGHT)
    for slots in evidence.holders:
        counts[slots] = 1
        for links, shares in ((catalog.after, _CARRIED_FORWARD), (catalog.before, _CARRIED_BACK)):
            reached = slots
            for share in shares:
                further = links.take(reached)
                np.add.at(counts, reached := further[further != reached], np.float32(share))
        touched = np.flatnonzero(counts > 0)
        scores[touched] += _rarity(len(slots), total) * _saturated(counts.take(touched), damping.take(touched))
        counts.fill(0)
        uses = np.bincount(catalog.session.take(slots))
        sessions = np.flatnonzero(uses > 0)
        session_scores[sessions] += _rarity(len(sessions), session_count) * _saturated(
            uses[sessions].astype(np.float32)
        )
    return scores / (scores.max() or 1), (session_scores / (session_scores.max() or 1)).take(catalog.session)


def _standardised(cosines: Scores) -> Scores:
    known = cosines != 0
    count = max(int(np.count_nonzero(known)), 1)
    mean = float(cosines.sum()) / count
    spread = math.sqrt(max(float(np.square(cosines).sum()) / count - mean**2, _MIN_SPREAD**2))
    return np.asarray((cosines - mean) / spread * known, np.float32)


def _nearness(days: Scores, periods: Sequence[Period], zone: tzinfo | None) -> Scores:
    """1 inside a period, and less with each day outside it."""
    nearness = np.zeros(len(days), np.float32)
    for period in periods:
        start, end = (datetime.combine(day, time(), zone).timestamp() / DAY for day in period)
        near = np.flatnonzero(
            (days > start - _FADED * _DAYS_BEFORE_PERIOD) & (days < end + _FADED * _DAYS_AFTER_PERIOD)
        )
        outside = np.maximum((start - days[near]) / _DAYS_BEFORE_PERIOD, (days[near] - end) / _DAYS_AFTER_PERIOD)
        nearness[near] = np.maximum(nearness[near], np.exp(-outside.clip(min=0)))
    return nearness


def _worth_offering(catalog: Catalog, evidence: Evidence, cosines: Scores) -> Mask:
    """Nearly every prompt shares a word with some earlier chat, and being given one makes a run `private`."""
    counts = evidence.by_speaker.astype(np.int32)
    for slots in evidence.holders:
        counts[slots] += 1
    has_words = counts >= min(_MIN_WORDS_OF_TALK, len(evidence.holders) // 2 + 1)
    return np.asarray(has_words | (cosines >= _MIN_COSINE_OF_TALK) | (catalog["thread"] == 0))


def _new_terms(catalog: Catalog, evidence: Evidence) -> Scores:
    """Without the query's own, by which an older answer would always beat a newer one."""
    counts = catalog.new_terms.copy()
    for slots in filter(len, evidence.holders):
        counts[slots.min()] -= 1
    return counts.clip(min=0)


def among_best(scores: Scores, count: int) -> Mask:
    """More than `count` if there is a tie for the last place."""
    return np.asarray(scores >= (np.partition(scores, -count)[-count] if len(scores) > count else -np.inf))


def fused(catalog: Catalog, evidence: Evidence, unasked: bool) -> tuple[Slots, Scores, Scores]:
    """The records that match at all, their scores, and the part of those that is for their likeness to the query."""
    words, conversations = _words_in_context(catalog, evidence)
    nearness = _nearness(catalog["time"], evidence.periods, evidence.now.tzinfo)
    tells_of_period = np.zeros(len(catalog), np.bool_)
    tells_of_period[evidence.on_those_days] = True
    nearness[tells_of_period] = 1
    main = _WORDS * words + _WHOLE_CONVERSATION * conversations + _PERIOD * nearness
    main += np.float32(_SPEAKER) * evidence.by_speaker
    meaning = _standardised(cosines := evidence.cosines())
    main += _MEANING * meaning
    least = _MIN_COSINE_IF_OBSCURE if evidence.is_obscure else _MIN_COSINE
    matches = (words > 0) | (cosines >= least) | evidence.by_speaker
    matches = matches & _worth_offering(catalog, evidence, cosines) if unasked else matches | (nearness == 1)
    slots = np.flatnonzero(matches & evidence.visible)
    slots = slots[among_best(main.take(slots), _SHORTLIST)]

    def has(trait: Trait, these: Slots = slots) -> Mask:
        return np.asarray(catalog["traits"][these] & trait.value > 0)

    # A record without neighbours stands in for them, so that a fact is not outweighed by talk.
    before, after = catalog.before[slots], catalog.after[slots]
    stands_alone = catalog["thread"][slots] == 0
    age = (evidence.now.timestamp() / DAY - catalog["use_time"][slots]).clip(min=0)
    around = (
        (_QUESTION_BEFORE, meaning[before] * (stands_alone | (has(Trait.ASKS, before) & (before != slots)))),
        (_TWO_BEFORE, meaning[catalog.before[before]]),
        (_ONE_AFTER, meaning[after]),
    )
    signals = (
        (_TELLS_WHEN * evidence.asks_when, has(Trait.TELLS_WHEN)),
        (_TELLS_OF_PERIOD, tells_of_period[slots]),
        (_NEW_TERMS, np.log1p(np.where(stands_alone, 1, _new_terms(catalog, evidence)[slots]))),
        (_NAMES_SOMETHING, has(Trait.NAMES_SOMETHING) | stands_alone),
        (_DATES_SOMETHING, has(Trait.TELLS_WHEN) & ~stands_alone),
        (_LENGTH, np.log1p(np.where(stands_alone, _FULL_LENGTH, catalog["length"][slots].clip(max=_FULL_LENGTH)))),
        (_TELLS_OF_SELF, has(Trait.TELLS_OF_SELF) | stands_alone),
        (_OPENS_CONVERSATION, before == slots),
        (_ENDS_ASKING, has(Trait.ENDS_ASKING)),
        (_RECENCY, np.exp2(-age / _HALF_LIFE_DAYS)),
        (_USE, np.log1p(catalog["read_count"][slots].clip(max=_MAX_COUNTED_READS))),
        (_CONFIDENCE, catalog["confidence"][slots]),
    )
    context, rest = (sum(np.float32(weight) * signal for weight, signal in each) for each in (around, signals))
    return slots, main[slots] + context + rest, _WORDS * words[slots] + _MEANING * meaning[slots] + context
