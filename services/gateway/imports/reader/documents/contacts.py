"""A vCard file is a part for each card."""

import re
from collections.abc import Iterator
from typing import Any

import vobject

from housekey.common.errors import FileError
from housekey.gateway.imports.reader.documents.apart import apart
from housekey.gateway.imports.reader.documents.folded_lines import without_trailing_spaces
from housekey.gateway.imports.reader.parts import Part
from housekey.gateway.imports.reader.source import MAX_DOCUMENT_MIB, Source
from housekey.gateway.imports.reader.tree import File

_BEGIN = re.compile(r"(?im)^\ufeff?BEGIN:VCARD[ \t]*$")
# Most of a file, and often so encoded that the library would refuse the card.
_PICTURE = re.compile(r"(?im)^(?:\w{1,20}\.)?(?:PHOTO|LOGO|SOUND|KEY)[;:].*+(?:\n(?:[ \t].*+|[\w+/=]++$))*+")
_NAMES = {"NICKNAME": "Nickname", "ORG": "Organisation", "TITLE": "Title", "ROLE": "Role", "TEL": "Phone"}
_NAMES |= {"EMAIL": "Email", "ADR": "Address", "BDAY": "Birthday", "ANNIVERSARY": "Anniversary", "URL": "Website"}
_NAMES |= {"X-ANNIVERSARY": "Anniversary", "X-ABDATE": "Date", "RELATED": "Related", "X-ABRELATEDNAMES": "Related"}
_NAMES |= {"X-SPOUSE": "Spouse", "IMPP": "Chat", "X-SOCIALPROFILE": "Profile", "CATEGORIES": "Groups", "NOTE": "Note"}
_TELLS_NOTHING = {"", "internet", "pref", "voice", "quoted-printable"}


def parts_of(source: Source, file: File) -> list[Part]:
    text = source.text(file, 2 * MAX_DOCUMENT_MIB)
    return apart(lambda: cards_in(text))


def cards_in(text: str) -> Iterator[Part]:
    if not (cards := _BEGIN.split(without_trailing_spaces(text).strip())[1:]) and text.strip():
        raise FileError("", 0, "holds no contact: no line says BEGIN:VCARD")
    for number, card in enumerate(cards, 1):
        try:
            lines = "\n".join(filter(None, _PICTURE.sub("", card).split("\n"))).strip()
            read = vobject.readOne(f"BEGIN:VCARD\n{lines}\n", allowQP=True)
            yield _part_of(list(read.getChildren()), f"card {number}")
        except Exception:  # the library raises errors of many kinds
            yield Part("", f"card {number}", problem="The card is damaged or cut off.", is_damage=True)


def _part_of(lines: list[Any], place: str) -> Part:
    names = (_words(line.value) for wanted in ("FN", "N", "ORG") for line in lines if line.name == wanted)
    name = next(filter(None, names), "")
    # Apple and Google put a label on a line of its own, in the same group.
    labels = {line.group: line.value.strip("_$!<> ") for line in lines if line.name == "X-ABLABEL" and line.group}
    said = [f"Contact: {name}"] if name else []
    for line in (each for wanted in _NAMES for each in lines if each.name == wanted):
        types = ",".join([*line.params.get("TYPE", []), *line.singletonparams, labels.get(line.group, "")])
        kinds = ", ".join(dict.fromkeys(each for each in types.lower().split(",") if each not in _TELLS_NOTHING))
        if value := _words(line.value).removeprefix("tel:"):
            # Apple writes 1604 for a year that is not known.
            value = f"-{value[4:]}" if "X-APPLE-OMIT-YEAR" in line.params else value
            said.append(f"{_NAMES[line.name]}{f' ({kinds})' if kinds else ''}: {value}")
    return Part("\n".join(said), place, name)


def _words(value: Any) -> str:
    if isinstance(value, vobject.vcard.Address):
        value = [value.box, value.extended, value.street, value.city, value.region, value.code, value.country]
    if isinstance(value, list):
        return ", ".join(filter(None, map(_words, value)))
    return " ".join(str(value).split())
