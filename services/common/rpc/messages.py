"""Between protobuf messages and plain values. Outside the protos an enum value is a word, such as "hand-off"."""

import base64
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message

from housekey.common.errors import HousekeyError


@cache
def _prefix(enum: EnumDescriptor) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", enum.name).upper() + "_"


def _word(enum: EnumDescriptor, value: int) -> str:
    known = enum.values_by_number.get(value)
    return known.name.removeprefix(_prefix(enum)).lower().replace("_", "-") if value and known else ""


def _number(enum: EnumDescriptor | Any, word: str) -> int:
    known = enum.values_by_name.get(_prefix(enum) + word.upper().replace("-", "_"))
    if known is None:
        choices = ", ".join(_word(enum, value.number) for value in enum.values[1:])
        raise HousekeyError(f"{word!r} is not one of: {choices}.")
    return int(known.number)


def to_word(enum: Any, value: int) -> str:
    """`to_word(Verdict, VERDICT_HAND_OFF)` is "hand-off". Unspecified and unknown values give ""."""
    return _word(enum.DESCRIPTOR, value)


def from_word(enum: Any, word: str) -> Any:
    return _number(enum.DESCRIPTOR, word)


def build[M: Message](kind: type[M], values: Mapping[Any, Any], /, **more: Any) -> M:
    """Makes a message from those values that it has fields for, such as a row's."""
    fields: dict[str, Any] = {}
    for name, value in {**values, **more}.items():
        field = kind.DESCRIPTOR.fields_by_name.get(name)
        if field is None or value is None:
            continue
        if enum := field.enum_type:
            value = [_number(enum, word) for word in value] if field.is_repeated else _number(enum, value)
        fields[name] = value
    return kind(**fields)


def to_plain(message: Message) -> dict[str, Any]:
    """JSON-ready values, with every field present except the unset members of a oneof."""
    plain: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            plain[field.name] = dict(value)
        elif field.is_repeated:
            plain[field.name] = [_plain_value(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            plain[field.name] = _plain_value(field, value)
        elif field.containing_oneof is None:
            plain[field.name] = None
    return plain


def _plain_value(field: FieldDescriptor | Any, value: Any) -> Any:
    if field.enum_type:
        return _word(field.enum_type, value)
    if isinstance(value, Message):
        if value.DESCRIPTOR.full_name == "google.protobuf.Struct":
            return _with_integers(json_format.MessageToDict(value))
        is_well_known = value.DESCRIPTOR.full_name.startswith("google.protobuf.")
        return json_format.MessageToDict(value) if is_well_known else to_plain(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value


def _with_integers(value: Any) -> Any:
    """A Struct holds every number as a float."""
    if isinstance(value, dict):
        return {name: _with_integers(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def checked_text(text: str, name: str, limit: int) -> str:
    """Text that someone typed, fit to store in either database."""
    if not text.strip():
        raise HousekeyError(f"The {name} is empty.")
    if len(text) > limit:
        raise HousekeyError(f"The {name} has {len(text):,} characters; the limit is {limit:,}.")
    return storable(text)


def without_half_emoji(text: str) -> str:
    """Chat exports and models cut surrogate pairs in half, which no database stores."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(text: str) -> str:
    # PostgreSQL cannot store NUL.
    return text.replace("\0", "\ufffd")
