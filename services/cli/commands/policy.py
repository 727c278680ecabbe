import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from housekey.cli.gateway import connect
from housekey.cli.output import Json, cell, note, show, show_json, show_list
from housekey.cli.user_zone import own_zone
from housekey.common.errors import FileError, HousekeyError
from housekey.common.files import read_edited_file
from housekey.common.rpc.messages import from_word, to_plain
from housekey.common.times import parse_time
from housekey.formats.policy_files import policy_name, read_policy_files
from housekey.v1 import policy_pb2 as pb
from housekey.v1.routines_pb2 import GetRoutineRequest
from housekey.v1.vocabulary_pb2 import RunKind

app = typer.Typer(help="Tools for those who edit rules, Rego and connectors.")
_DRAFT_HELP = "A draft: one file, which joins or replaces its namesake, or a folder laid out like the home."
OptionalDraft = Annotated[Path | None, typer.Argument(help=f"{_DRAFT_HELP} Without it, the home's files.")]


def _draft(path: Path) -> pb.Draft:
    if not path.is_dir():
        text = read_edited_file(path, str(path))
        if path.suffix.lower() == ".rego":
            return _rego_draft([path, *filter(Path.exists, [path.with_stem(f"{path.stem}_test")])])
        if path.suffix.lower() == ".json" or path.stem.lower() == "data":
            return _rego_draft([path])
        is_connector = re.search(r"""(?m)(^|[{,])[ \t]*+["']?(hosts|credential)["']?\s*+:""", text)
        return pb.Draft(files={f"connectors/{path.stem}.yaml" if is_connector else "rules.yaml": text})
    if files := read_policy_files(path):
        if unreadable := next((text for text in files.values() if isinstance(text, FileError)), None):
            raise unreadable
        return pb.Draft(files={name: str(text) for name, text in files.items()}, complete=True)
    if loose := list(path.glob("[!.]*.rego", case_sensitive=False)):
        return _rego_draft([*loose, *path.glob("data.*", case_sensitive=False)])
    raise HousekeyError(f"{path} holds no rules.yaml, connectors or Rego files.")


def _rego_draft(paths: list[Path]) -> pb.Draft:
    return pb.Draft(files={policy_name(f"policies/{path.name}"): read_edited_file(path, str(path)) for path in paths})


@app.command()
def check(path: OptionalDraft = None, as_json: Json = False) -> None:
    """Report faults, with file and line."""
    draft = _draft(path) if path else None
    result = connect().policy.CheckPolicy(pb.CheckPolicyRequest(draft=draft))
    for problem in result.problems:
        if path and draft and path.is_file() and list(draft.files) == [problem.file]:
            problem.file = str(path)
    problems = [{"id": f"{problem.file}:{problem.line}", **to_plain(problem)} for problem in result.problems]
    if as_json:
        show_json(problems)
    else:
        for problem in result.problems:
            show(str(FileError(problem.file, problem.line, problem.message)))
        if not problems:
            show("No faults." if path else f"No faults. Revision {result.revision} is in force.")
    if problems:
        raise typer.Exit(1)


@app.command("test")
def run_tests(path: OptionalDraft = None, as_json: Json = False) -> None:
    """Run the Rego tests in policies/*_test.rego."""
    tests = connect().policy.TestPolicy(pb.TestPolicyRequest(draft=_draft(path) if path else None), timeout=300).tests
    failures = sum(not each.passed for each in tests)
    if as_json:
        show_json([to_plain(each) for each in tests])
    else:
        for one in tests:
            show(
                f"{'pass' if one.passed else 'FAIL'}  {one.file}:{one.line}  {one.id}  {one.error}".rstrip(),
                "" if one.passed else "red",
            )
        show(
            f"{len(tests) - failures} passed, {failures} failed."
            if tests
            else "There are no tests in policies/*_test.rego."
        )
    if failures:
        raise typer.Exit(1)


@app.command()
def explain(
    subject: Annotated[
        list[str],
        typer.Argument(metavar="ID | [METHOD] URL", help="An audit entry, an approval, or a request to imagine."),
    ],
    body: Annotated[str, typer.Option(help="The imagined body, or @FILE.")] = "",
    content_type: Annotated[str, typer.Option(help="Its type.")] = "application/json",
    labels: Annotated[
        list[str] | None, typer.Option("--label", help="private or untrusted; repeat it for both.")
    ] = None,
    kind: Annotated[str, typer.Option(metavar="chat|routine|research|exec", help="The imagined run's kind.")] = "",
    routine: Annotated[str, typer.Option(metavar="NAME", help="Imagine a run of this routine.")] = "",
    account: Annotated[str, typer.Option("--as", metavar="ACCOUNT", help="With this account.")] = "",
    user: Annotated[str, typer.Option(metavar="NAME", help="As this user's request. For the operator.")] = "",
    at: Annotated[str, typer.Option(metavar="TIME", help="As if it were made then, such as 2030-01-31T22:00.")] = "",
    as_json: Json = False,
) -> None:
    """Tell why a past or imagined request gets its verdict."""
    words, request = " ".join(subject).split(), pb.ExplainDecisionRequest(user=user)
    if not 1 <= len(words) <= 2:
        raise HousekeyError("Give an id, or a method and a URL.")
    gateway = connect()
    if at:
        request.time.FromDatetime(parse_time(at, own_zone()))
    if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 19:
        request.sequence = int(words[0])
    elif len(words) == 1 and words[0].startswith("apr_"):
        request.approval_id = words[0]
    else:
        imagined = request.request
        imagined.method, imagined.url = words if len(words) == 2 else ("GET", words[0])
        imagined.body = Path(body[1:]).read_bytes() if body.startswith("@") else body.encode()
        imagined.content_type, imagined.account = content_type, account
        imagined.kind = from_word(RunKind, kind or ("routine" if routine else "chat"))
        imagined.labels.extend(labels or ())
        imagined.with_own_connections = True
        if routine and user:  # another user's routines are not ours to look up
            imagined.routine_name = routine
        elif routine:
            found = gateway.routines.GetRoutine(GetRoutineRequest(routine=routine)).routine
            imagined.routine_id, imagined.routine_name = found.id, found.spec.name
            imagined.routine_revision = found.revision
    result = to_plain(gateway.policy.ExplainDecision(request))
    if as_json:
        show_json(result)
        return
    action, run = result["input"]["action"], result["input"]["run"]
    show(f"{result['verdict']}: {result['reason']}", "bold")
    if result["past_verdict"] and (result["past_verdict"], result["past_reason"]) != (
        result["verdict"],
        result["reason"],
    ):
        show(f"At the time it was {result['past_verdict']}: {result['past_reason']}")
    show(f"Action  {action['name']} ({action['risk']}) on {cell('targets', action['targets'])}")
    if action["unclear"]:
        show(f"        not understood, since {action['unclear']}")
    show(f"User    {result['input']['user']}, groups: {', '.join(result['input']['groups']) or 'none'}")
    show(f"Run     {run['kind']}, labels: {', '.join(run['labels']) or 'none'}")
    for finding in result["findings"]:
        show(f"  {finding['source']} says {finding['mode']}: {finding['reason']}")
    for grant_id in result["grant_ids"]:
        show(f"  the grant {grant_id} satisfies that")
    if request.HasField("request") and not action["connected"]:
        for connector in gateway.policy.ListConnectors(pb.ListConnectorsRequest()).connectors:
            if any(fnmatchcase(result["input"]["request"]["host"], host.partition(":")[0]) for host in connector.hosts):
                note(f"The actions of {connector.id} apply only after `housekey connect {connector.id}`.")
    note("--json shows the policy's whole input.")


@app.command()
def diff(
    path: Annotated[Path, typer.Argument(help=_DRAFT_HELP)],
    limit: Annotated[
        int, typer.Option(min=1, max=100_000, help="How many of the latest decisions to replay.")
    ] = 10_000,
    as_json: Json = False,
) -> None:
    """Replay all users' audit logs against a draft, and list the verdicts that would change."""
    draft = _draft(path)
    result = connect().policy.DiffPolicy(pb.DiffPolicyRequest(draft=draft, limit=limit), timeout=3600)
    if any(name.startswith("connectors/") for name in draft.files):
        note("The draft's connectors were not replayed, since the audit log holds no bodies.")
    rows = [{"id": str(change.sequence), **to_plain(change)} for change in result.changes]
    show_list(
        rows, ("user", "id", "action", "targets", "before", "after", "reason"), as_json, "No verdict would change."
    )
    note(f"{len(rows):,} of {result.replayed_count:,} replayed decisions would change.")
