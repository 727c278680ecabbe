"""Properties as people and agents write them, which is often not as YAML wants them."""

import pytest

from housekey.formats.skill_files import describe_skill, instructions_in

PLAIN = "---\nname: tides\ndescription: Tides: high and low\n---\nLook."


def described(text):
    return describe_skill({"SKILL.md": text.encode()}, "folder", "folder")


@pytest.mark.parametrize(
    "properties",
    [
        "description: Tides: high and low",
        "description:\n  Tides: high\n  and low",
        "description: Tides: high\n  and low",
        "description: Tides: high\nand low",
        'description: >-\n  Tides: high\n  and low\nargument-hint: [port] [day] - e.g. "Ulm"',
        'description: "Tides: high and low"  # short\nallowed-tools: Bash(git:*), Read\nglobs: **/*.md',
        "description: |\n\tTides: high\n\tand low",
        "description: Old\nDescription: 'Tides: high and low'",
        'metadata:\n  {\n    "openclaw": {"name": "x",},\n  }\ndescription: "Tides:"\nwhen_to_use: high and low',
        "metadata:\n  description: other\n  name: other\ndescription:\n  - 'Tides: high'\n  - and low",
    ],
)
def test_a_description(properties):
    assert described(f"---\nname: tides\n{properties}\n---\nLook.") == ("tides", "Tides: high and low")


@pytest.mark.parametrize("written", ["[Beta] Tides", '"High" or "low"', "`tides` of a port", "*Tides*", "{port} tides"])
def test_a_description_that_begins_with_a_sign(written):
    assert described(f"---\ndescription: {written}\n---\nLook.") == ("folder", written)


def test_an_emoji_that_is_written_as_json_does():
    assert described('---\ndescription: "\\uD83C\\uDF0A"\n---\nLook.')[1] == "🌊"


@pytest.mark.parametrize("above", ["\ufeff", "<!-- Licence -->\n<!--\nGenerated\n-->\n\n", "# tides\n\n"])
def test_something_above_the_properties(above):
    assert described(above + PLAIN) == ("tides", "Tides: high and low")
    assert "description" not in instructions_in({"SKILL.md": (above + PLAIN).encode()})


def test_an_example_in_the_instructions_is_no_properties():
    assert described(f"# Write skills\n```\n{PLAIN}\n```") == ("folder", "Write skills")
