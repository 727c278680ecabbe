"""Refuses what a field's type can hold and no RPC can mean, so that no handler has to."""

import math
from functools import cache
from typing import Any

from housekey.common.errors import HousekeyError

# In seconds, as protobuf defines them.
_RANGES = {
    "google.protobuf.Timestamp": (-62_135_596_800, 253_402_300_799, "a time in the years 1 to 9999"),
    "google.protobuf.Duration": (-315_576_000_000, 315_576_000_000, "a duration of at most 10,000 years"),
}
_NANOS = 1_000_000_000


@cache
def _fields_to_check(kind: Any) -> list[Any]:
    return [
        field
        for field in kind.fields
        if field.message_type or field.enum_type or field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT)
    ]


def check_values(request: Any) -> None:
    if getattr(request, "page_size", 0) < 0:
        raise HousekeyError("page_size cannot be negative.")
    for field in _fields_to_check(request.DESCRIPTOR):
        value = getattr(request, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            for each in value.values():
                _check(field.message_type.fields_by_name["value"], field.name, each)
        elif field.is_repeated:
            for each in value:
                _check(field, field.name, each)
        elif not field.message_type or request.HasField(field.name):
            _check(field, field.name, value)


def _check(field: Any, name: str, value: Any) -> None:
    if field.enum_type and value not in field.enum_type.values_by_number:
        raise HousekeyError(f"{name} is {value}, which is no {field.enum_type.name}.")
    if isinstance(value, float) and not math.isfinite(value):
        raise HousekeyError(f"{name} must be a finite number.")
    if field.message_type and field.message_type.full_name in _RANGES:
        least, most, meaning = _RANGES[field.message_type.full_name]
        if not (least <= value.seconds <= most and (-_NANOS if least == -most else -1) < value.nanos < _NANOS):
            raise HousekeyError(f"{name} must be {meaning}.")
    elif field.message_type:
        check_values(value)
