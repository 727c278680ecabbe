import asyncio
import hashlib
import json
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import urlsplit

import sqlalchemy as sa

from housekey.common.database.engine import Database, Row
from housekey.common.errors import FileError, HousekeyError, NotFoundError
from housekey.common.rpc.messages import build, to_word
from housekey.common.rpc.server import Call, current_owner, require_operator
from housekey.formats.labels import checked_labels
from housekey.formats.policy_files import POLICY_FILE, read_policy_files
from housekey.sentinel.audit.inspections import begin_inspection
from housekey.sentinel.decision.cases import Choices, at_this_time, gather_facts, open_case
from housekey.sentinel.decision.judge import Judge
from housekey.sentinel.naming.connectors import Connector
from housekey.sentinel.policy.built_ins import all_built_in, takes_hosts
from housekey.sentinel.policy.compiler import Files, Policy, compile_policy
from housekey.sentinel.policy.history import DECISIONS, latest_decisions
from housekey.sentinel.policy.operator_rego import is_test
from housekey.sentinel.policy.rule_editing import etag_of, read_rules, write_rules
from housekey.sentinel.policy.rules import unknown_names
from housekey.sentinel.policy.store import PolicyStore
from housekey.sentinel.policy.trials import replay, replay_one, run_tests
from housekey.sentinel.tables import approvals, audit_entries, memberships
from housekey.v1 import policy_pb2 as pb
from housekey.v1.decisions_pb2 import Account, DecideRequest, HttpRequest
from housekey.v1.policy_pb2_grpc import PolicyServiceServicer
from housekey.v1.vocabulary_pb2 import RunKind

_DEFAULT_REPLAY, _MAX_REPLAY = 10_000, 100_000


def _problems(errors: list[FileError]) -> list[pb.Problem]:
    return [pb.Problem(file=error.file, line=error.line, message=error.message) for error in errors]


def describe_connector(connector: Connector) -> pb.Connector:
    values = connector.model_dump(exclude={"actions", "check"}) | dict(connector.credential)
    described = build(pb.Connector, values, id=connector.name, actions=connector.action_names, signers=connector.signer)
    described.built_in, described.mcp_url = connector is all_built_in().get(connector.name), connector.mcp
    described.takes_hosts = takes_hosts(connector.name)
    if connector.check and (host := next((each for each in connector.hosts if "*" not in each), "")):
        described.check.CopyFrom(build(pb.CredentialCheck, dict(connector.check), host=host.partition("/")[0]))
    for spec in connector.actions:
        kinds = {
            "host": spec.host,
            "graphql": spec.graphql,
            "mcp": spec.mcp,
            "websocket": "true" if spec.websocket else "",
        }
        conditions = [f"{key}: {value}" for key, value in (kinds | spec.when).items() if value]
        match = {"action": spec.name, "routes": spec.match, "risk": spec.risk, "hand_off": spec.hand_off}
        described.matches.append(build(pb.ActionMatch, match, conditions=conditions))
    return described


def _describe_all(connectors: list[Connector]) -> list[pb.Connector]:
    described = [describe_connector(each) for each in sorted(connectors, key=lambda each: each.name)]
    # Only the providers of built-in connectors are known to keep a refresh token valid once it has been used.
    signing_in = [each for each in described if each.built_in and each.oauth.token_url]
    for each in signing_in:
        alike = (other.id for other in signing_in if other.oauth.token_url == each.oauth.token_url)
        each.signs_in_with.extend(name for name in alike if name != each.id)
    return described


def _imagine(imagined: pb.ImaginedRequest, policy: Policy) -> DecideRequest:
    try:
        url = urlsplit(imagined.url if "://" in imagined.url else f"https://{imagined.url}")
        host, port = (url.hostname or "").rstrip("."), url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        host = ""
    if not host or url.scheme not in ("http", "https"):
        raise HousekeyError(f"{imagined.url!r} is not an HTTP URL.")
    checked_labels(imagined.labels)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    http = HttpRequest(method=imagined.method.upper(), scheme=url.scheme, host=host, port=port, target=target)
    if imagined.body:
        http.body, http.has_body, http.content_type = imagined.body, True, imagined.content_type
    http.body_digest = hashlib.sha256(imagined.body).digest()
    http.connected.extend(imagined.connected)
    if urlsplit(imagined.model.base_url).netloc == url.netloc:
        http.model.CopyFrom(imagined.model)
    if connector := open_case(DecideRequest(http=http), policy).action.connector:
        http.presented.append(Account(connector=connector, account=imagined.account or "default"))
    return DecideRequest(http=http)


class PolicyApi(PolicyServiceServicer):
    def __init__(self, database: Database, store: PolicyStore, judge: Judge) -> None:
        self._database, self._store, self._judge = database, store, judge
        self._described: tuple[Policy | None, list[pb.Connector]] = None, []

    async def ListConnectors(self, request: pb.ListConnectorsRequest, context: Call) -> pb.ListConnectorsResponse:
        policy = await self._store.refresh()
        if self._described[0] is not policy:  # each run asks as it starts
            self._described = policy, _describe_all(policy.connectors)
        connectors = self._described[1]
        problems = _problems([each for each in policy.problems if each.file.startswith("connectors/")])
        return pb.ListConnectorsResponse(connectors=connectors, problems=problems)

    async def CheckPolicy(self, request: pb.CheckPolicyRequest, context: Call) -> pb.CheckPolicyResponse:
        in_force = policy = await self._store.refresh()
        if request.HasField("draft"):
            policy = await asyncio.to_thread(compile_policy, self._with_draft(request.draft), {})
        # A system query: it reads only which groups there are.
        groups = {row.name for row in await self._database.all(sa.select(memberships.c.name).distinct())}
        problems = [*policy.problems, *unknown_names(policy.rules, "group", groups)]
        problems += unknown_names(policy.rules, "user", set(request.known_users)) if request.known_users else ()
        return pb.CheckPolicyResponse(problems=_problems(problems), revision=in_force.revision)

    async def TestPolicy(self, request: pb.TestPolicyRequest, context: Call) -> pb.TestPolicyResponse:
        files = self._with_draft(request.draft)
        tests = {name: text for name, text in files.items() if is_test(name)}
        if unreadable := next((text for text in tests.values() if isinstance(text, FileError)), None):
            raise unreadable
        results = await asyncio.to_thread(run_tests, await _compile_sound(files), cast(dict[str, str], tests))
        return pb.TestPolicyResponse(tests=results)

    async def ExplainDecision(self, request: pb.ExplainDecisionRequest, context: Call) -> pb.ExplainDecisionResponse:
        owner, policy = request.user or current_owner(), await self._store.refresh()
        if owner != current_owner():
            await begin_inspection(self._database, "policy-explain", owner)
        past: dict[str, Any] = {}
        time = {"time_ms": request.time.ToMilliseconds()} if request.HasField("time") else {}
        if request.HasField("request"):
            imagined = request.request
            case = open_case(_imagine(imagined, policy), policy)
            run = SimpleNamespace(
                owner=owner, id="", conversation_id="", actions=[], targets=[], labels=sorted(set(imagined.labels))
            )
            run.parent_id = ""
            run.kind, run.routine_id = to_word(RunKind, imagined.kind) or "chat", imagined.routine_id
            run.routine_name, run.routine_revision = imagined.routine_name, imagined.routine_revision
            objection = policy.objection or policy.gap
            facts = await self._database.read(
                lambda each: gather_facts(each, cast(Row, run), Choices(each, owner), case, objection, False)
            )
            policy_input = at_this_time(facts) | time
            result = vars(await self._judge.evaluate(policy, policy_input, case.other_reading))
            if not result["findings"] and case.other_reading is None:
                result = await asyncio.to_thread(replay_one, policy, policy_input)
        else:
            details = await self._past_decision(owner, request)
            policy_input = {"groups": []} | details["input"] | time
            past = {"past_verdict": details["verdict"], "past_reason": details["reason"]}
            result = await asyncio.to_thread(replay_one, policy, policy_input)
        response = build(pb.ExplainDecisionResponse, result | past, grant_ids=result["grants"])
        response.input.update(policy_input)
        return response

    async def DiffPolicy(self, request: pb.DiffPolicyRequest, context: Call) -> pb.DiffPolicyResponse:
        if any(name.startswith("connectors/") for name in request.draft.files) and not request.draft.complete:
            raise HousekeyError(
                "The audit log holds no bodies, so a connector cannot be replayed; use `housekey policy explain`."
            )
        in_force, draft = await self._store.refresh(), await _compile_sound(self._with_draft(request.draft))
        limit = min(request.limit, _MAX_REPLAY) if request.limit > 0 else _DEFAULT_REPLAY
        await begin_inspection(self._database, "policy-diff", "*")
        response = pb.DiffPolicyResponse()
        async for batch in latest_decisions(self._database, limit):
            inputs = [each.input for each in batch]
            before, after = await asyncio.gather(
                self._verdicts_in_force(in_force, inputs), asyncio.to_thread(replay, draft, inputs)
            )
            for (sequence, judged), old, new in zip(batch, before, after, strict=True):
                if old != new["verdict"]:
                    change = {"user": judged["user"], "sequence": sequence, "before": old, "after": new["verdict"]}
                    change |= {"action": judged["action"]["name"], "targets": judged["action"]["targets"]}
                    response.changes.append(build(pb.VerdictChange, change, reason=new["reason"]))
            response.replayed_count += len(batch)
        return response

    async def GetRules(self, request: pb.GetRulesRequest, context: Call) -> pb.GetRulesResponse:
        require_operator("read the rules")
        text = read_rules(self._store.folder)
        return pb.GetRulesResponse(text=text, etag=etag_of(text))

    async def SetRules(self, request: pb.SetRulesRequest, context: Call) -> pb.SetRulesResponse:
        require_operator("change the rules")
        await _compile_sound(self._with_draft(pb.Draft(files={"rules.yaml": request.text})))
        write_rules(self._store.folder, request.text, request.etag)
        await self._store.refresh()
        return pb.SetRulesResponse()

    async def _verdicts_in_force(self, policy: Policy, inputs: list[dict[str, Any]]) -> list[str]:
        try:
            return [result["verdict"] for result in await asyncio.to_thread(replay, policy, inputs)]
        except FileError:
            # One failure spoils the batch, and the draft may be what mends it.
            return [(await self._judge.evaluate(policy, each)).verdict for each in inputs]

    def _with_draft(self, draft: pb.Draft) -> Files:
        if stray := next((name for name in draft.files if not POLICY_FILE.fullmatch(name)), None):
            raise HousekeyError(f"{stray!r} is not rules.yaml, a connector file, or Rego or data in policies/.")
        home = read_policy_files(self._store.folder)
        if draft.complete:
            home = {name: text for name, text in home.items() if name.startswith("connectors/")}
        # A draft's acme.yaml replaces the home's acme.yml too.
        replaced = {name.lower().rpartition(".")[0] for name in draft.files}
        kept = {name: text for name, text in home.items() if name.lower().rpartition(".")[0] not in replaced}
        return kept | dict(draft.files)

    async def _past_decision(self, owner: str, request: pb.ExplainDecisionRequest) -> Any:
        sequence = request.sequence
        if request.approval_id:
            sequence = (await self._database.get(approvals, owner, request.approval_id, "approval")).audit_sequence
        query = DECISIONS.where(audit_entries.c.owner == owner, audit_entries.c.sequence == sequence)
        if not (row := await self._database.first(query)):
            raise NotFoundError(f"Audit entry {sequence} is not a decision; `housekey audit list` shows their numbers.")
        return json.loads(row.details)


async def _compile_sound(files: Files) -> Policy:
    policy = await asyncio.to_thread(compile_policy, files, {})
    if problem := next((each for each in policy.problems if not each.file.startswith("connectors/")), None):
        raise problem
    return policy
