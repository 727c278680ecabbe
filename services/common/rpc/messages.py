"""Between protobuf messages and plain values. Outside the protos an enum value is a word, such as "hand-off"."""

import base64
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from operator import methodcaller
from typing import Any

from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor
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
    for name, convert, has_presence, is_in_oneof in _fields_of(message.DESCRIPTOR):
        if not has_presence or message.HasField(name):
            plain[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        elif not is_in_oneof:
            plain[name] = None
    return plain


@cache
def _fields_of(kind: Descriptor) -> list[tuple[str, Callable[[Any], Any] | None, bool, bool]]:
    """Asking a descriptor is slow, and a listing would do it for each field of each row."""
    return [(each.name, _converter(each), each.has_presence, bool(each.containing_oneof)) for each in kind.fields]


def _converter(field: FieldDescriptor | Any) -> Callable[[Any], Any] | None:
    """None if the value is plain as it is."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        return dict
    convert: Callable[[Any], Any] | None = None
    if field.enum_type:
        convert = lru_cache(partial(_word, field.enum_type))
    elif field.message_type:
        convert = _WELL_KNOWN.get(field.message_type.full_name, to_plain)
    elif field.type == FieldDescriptor.TYPE_BYTES:
        convert = _base64
    if field.is_repeated:
        return (lambda values: list(map(convert, values))) if convert else list
    return convert


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _plain_struct(struct: Any) -> dict[str, Any]:
    fields = struct.fields
    return {name: _plain_value(fields[name]) for name in fields}


def _plain_value(value: Any) -> Any:
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "struct_value":
            return _plain_struct(value.struct_value)
        case "list_value":
            return list(map(_plain_value, value.list_value.values))
        case "bool_value":
            return value.bool_value
        case "number_value":  # a Struct holds every number as a float
            return int(number) if (number := value.number_value).is_integer() else number
    return None


_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Struct": _plain_struct,
    "google.protobuf.Timestamp": methodcaller("ToJsonString"),
    "google.protobuf.Duration": methodcaller("ToJsonString"),
}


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
