"""Tells work that grows with its input from work that grows faster. It compares CPU times, so load does not matter."""

import gc
import signal
import time
from contextlib import suppress

# Eight times the input costs linear work 8 times as much, and quadratic work 64 times.
_FACTOR, _MAX_RATIO = 8, 24
# Below this the clock and the caches decide the ratio.
_NOISE_SECONDS = 0.03
# A small input may cost 0.2 s. This leaves room for a slow processor.
_SMALL_SECONDS = 0.5
_GIVE_UP_SECONDS = 4
_SUSPECTS = 3
_FIRST_LENGTH, _LENGTH = 2000, 5000


class _TooLong(BaseException):
    pass


def _give_up(*_):
    raise _TooLong


def _cpu_seconds(work, repetition, length, limit):
    start, repeated, end = repetition
    text = start + repeated * max(length // len(repeated), 1) + end
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    gc.disable()
    began = time.thread_time()
    try:
        with suppress(_TooLong):
            try:
                signal.setitimer(signal.ITIMER_VIRTUAL, limit)
                work(text)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return time.thread_time() - began
    finally:
        signal.signal(signal.SIGVTALRM, earlier)
        gc.enable()


def fault_of(work, repetitions):
    """Says what grows too fast, or returns "". A repetition is a start, what is repeated after it, and an end.

    All are tried on a short text, and the slowest on two longer ones.
    """
    costs = {}
    for each in repetitions:
        costs[each] = _cpu_seconds(work, each, _FIRST_LENGTH, _SMALL_SECONDS)
        if costs[each] > _SMALL_SECONDS / 2:
            break
    for suspect in sorted(costs, key=costs.get, reverse=True)[:_SUSPECTS]:
        for _ in range(3):  # a fault shows each time, and a disturbance does not
            short = _cpu_seconds(work, suspect, _LENGTH, _SMALL_SECONDS * 1.5)
            allowed = min(max(short * _MAX_RATIO, _NOISE_SECONDS), _GIVE_UP_SECONDS)
            long = _cpu_seconds(work, suspect, _LENGTH * _FACTOR, allowed * 1.5) if short < _SMALL_SECONDS else short
            if short < _SMALL_SECONDS and long < allowed:
                break
        else:
            return f"{suspect!r}: {short:.3f} s for {_LENGTH:,} characters, and {long:.3f} s or more for 8 times that"
    return ""
