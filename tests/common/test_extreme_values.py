"""No time, duration or number in a request makes a service fail."""

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory

from housekey.common.errors import HousekeyError
from housekey.common.rpc.callers import PUBLIC
from housekey.common.rpc.messages import build
from housekey.common.rpc.request_values import check_values
from housekey.v1.audit_pb2 import ListAuditEntriesRequest
from housekey.v1.memory_pb2 import ImportMemoriesRequest

FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799
# What a request needs before its handler looks at the rest.
VALID = {
    "CreateGrant": {"action": "acme.send", "targets": ["ana@example.com"]},
    "CreateMemory": {"text": "The shed is green."},
    "CreateToken": {"name": "extreme", "scopes": ["read"]},
    "PreviewSchedule": {"schedule": {"cron": "0 8 * * *"}},
    "SearchMemories": {"query": "shed"},
    "WatchAuditEntries": {"past_only": True},
}


def numbers_in(kind, above=()):
    """The path to each integer, within times and durations too."""
    for field in kind.fields:
        if not field.message_type and field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_INT64):
            yield (*above, field)
        elif field.message_type and field not in above and not field.message_type.GetOptions().map_entry:
            yield from numbers_in(field.message_type, (*above, field))


def requests_for(method):
    for *above, last in numbers_in(method.input_type):
        values = [2**31 - 1, -(2**31)] if last.cpp_type == last.CPPTYPE_INT32 else [2**62, -(2**62)]
        for value in values + [FIRST_SECOND, LAST_SECOND] * (last.name == "seconds"):
            request = part = build(message_factory.GetMessageClass(method.input_type), VALID.get(method.name, {}))
            for field in above:
                part = getattr(part, field.name).add() if field.is_repeated else getattr(part, field.name)
            part.MergeFrom(type(part)(**{last.name: [value] if last.is_repeated else value}))
            yield request, last.name == "seconds" and abs(value) == 2**62


def test_every_public_call_answers_or_refuses(stack):
    token, tried, faults = ("authorization", f"Bearer {stack.home.owner_token_file.read_text()}"), 0, []
    services = [descriptor_pool.Default().FindServiceByName(f"housekey.v1.{name}") for name in PUBLIC]
    with grpc.insecure_channel(f"unix:{stack.home.socket('gateway')}") as channel:
        for method in (method for service in services for method in service.methods):
            call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
            for request, is_no_time in requests_for(method):
                tried, code = tried + 1, "OK"
                try:
                    list(call(iter([request.SerializeToString()]), metadata=[token], timeout=60))
                except grpc.RpcError as error:
                    code = error.code().name
                if code in ("INTERNAL", "UNKNOWN", "DEADLINE_EXCEEDED") or (is_no_time and code == "OK"):
                    faults.append((method.name, " ".join(str(request).split()), code))

    assert faults == []
    assert tried > 200
    stack.ok("memory", "list", "--all")


def test_the_refusal_names_the_field():
    with pytest.raises(HousekeyError, match="start_time must be a time in the years 1 to 9999"):
        check_values(ListAuditEntriesRequest(start_time={"seconds": 2**62}))
    with pytest.raises(HousekeyError, match="kind is 99, which is no MemoryKind"):
        check_values(ImportMemoriesRequest(memories=[{"memory": {"kind": 99}}]))
    with pytest.raises(HousekeyError, match="confidence must be a finite number"):
        check_values(ImportMemoriesRequest(memories=[{"memory": {"confidence": float("nan")}}]))
