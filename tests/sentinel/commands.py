"""Runs Sentinel's commands in the test's own process, against a rig. A real process costs a second each."""

import grpc
import pytest
from typer.testing import CliRunner

from housekey.cli.commands import approvals, audit, grants, policy, targets
from housekey.cli.main import build_app
from housekey.common.errors import HousekeyError


class Commands:
    def __init__(self, owner, monkeypatch):
        # Stands where the gateway does: each of its services leads to the same Sentinel.
        class Service:
            def __getattr__(self, name):
                return owner.rpc(name) if name[0].isupper() else self

            def audit_entries(self, request):
                return (entry for page in self.WatchAuditEntries(request) for entry in page.entries)

        for module in (approvals, audit, grants, policy, targets):
            monkeypatch.setattr(module, "connect", Service)

    def __call__(self, *arguments, status=0, both_streams=False):
        done = CliRunner().invoke(build_app(arguments[0]), list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output if both_streams else done.stdout

    def refuses(self, *arguments):
        with pytest.raises((HousekeyError, grpc.RpcError)) as caught:
            self(*arguments)
        return caught.value.details() if isinstance(caught.value, grpc.RpcError) else str(caught.value)
