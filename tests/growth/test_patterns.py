"""No regular expression of ours takes time that grows faster than its text. A new one is found and tried by itself."""

import re

import pytest

from tests.growth.measuring import fault_of
from tests.growth.patterns import Found, modules_with_patterns, patterns_of, repetitions_for


def fault_in(found):
    return fault_of(found.run, repetitions_for(found.pattern, 60))


@pytest.mark.parametrize("module", modules_with_patterns())
def test_each_pattern_grows_with_its_text(module):
    faults = {found.name: fault for found in patterns_of(module) if (fault := fault_in(found))}

    assert faults == {}


def test_the_patterns_are_found():
    assert sum(len(patterns_of(module)) for module in modules_with_patterns()) > 400


@pytest.mark.parametrize("source", [r"\s*\n", r"<!--.*?-->"])
def test_a_slow_pattern_would_be_noticed(source):
    assert fault_in(Found("", "", re.compile(source), is_anchored=False))
