"""Names a request to a company of the Personal Agent Protocol, which has no connector file.

The risk follows from the request alone. What the company says of itself can only raise it.
"""

import json

from housekey.sentinel.naming.actions import Action, authority, strictest
from housekey.sentinel.naming.calls import MCP_READS, mcp_calls
from housekey.sentinel.naming.content import Content
from housekey.sentinel.naming.previews import body_as_text, clean
from housekey.sentinel.naming.routes import fits_one
from housekey.sentinel.naming.unclear import UnclearError
from housekey.v1.decisions_pb2 import HttpRequest


def binding_of(request: HttpRequest) -> tuple[str, ...]:
    """What an approval of this request is bound to, besides its bytes."""
    if not request.HasField("company"):
        return ()
    company, operation = request.company, request.company.operation
    return company.domain, str(company.signed_in), operation.id, operation.revision, operation.summary, operation.terms


def name_company_call(request: HttpRequest, path: str, content: Content) -> Action:
    company = request.company
    # authd looks in the body for an approval, and may have to send it twice.
    if not request.HasField("body_digest"):
        action = Action("company.write", "write", (company.domain,), needs_body=True)
    else:
        action = _name_by_interface(request, clean(authority(request) + path), content)
    if company.may_be_irreversible and action.risk != "read":
        action = action._replace(risk="critical")
    if company.HasField("operation"):
        action = _as_operation(action, request, content)
    return action._replace(
        connector=company.domain,
        connected=True,
        places=("header:authorization",),
        signers=("poppy",),
        labels=("private", "untrusted"),
    )


def _name_by_interface(request: HttpRequest, place: str, content: Content) -> Action:
    domain, interface = request.company.domain, request.company.interface
    read = Action("company.read", "read", (place,))
    write = Action("company.write", "critical" if request.method == "DELETE" else "write", (place,), catch_all=True)
    if request.method in ("GET", "HEAD") and not request.has_body and not request.websocket:
        return read
    if interface == "conversation" and request.method == "POST":
        return Action("company.message", "write", (domain,), summary=f"Write to the agent of {domain}")
    if interface != "mcp":
        return write
    if request.method == "DELETE" and not request.has_body:
        return read  # it ends MCP's own session
    try:
        calls = [call for call in mcp_calls(content) if not fits_one(MCP_READS, call.kind)]
    except UnclearError as error:
        return strictest([write, Action("company.tool", "write", (place,))], str(error))
    if not calls:
        return read
    tools = tuple(dict.fromkeys(clean(f"{domain}/{call.name or call.kind}")[:200] for call in calls))
    return Action("company.tool", "write", tools, summary=f"Call {json.dumps(', '.join(tools))}")


def _as_operation(action: Action, request: HttpRequest, content: Content) -> Action:
    """Whatever restricts the request itself still holds."""
    company, operation = request.company, request.company.operation
    # In quotes, so that the company's text cannot pass for ours.
    name, summary = (json.dumps(each, ensure_ascii=False) for each in (company.name, operation.summary))
    lines = [f"{name} at {company.domain} asks you to approve these terms.", ""]
    lines += [f"Its summary: {summary}"] if operation.summary else []
    lines += [f"Terms: {operation.terms}", f"Expires: {operation.expire_time.ToJsonString()}"]
    lines += [f"Operation {operation.id}, revision {operation.revision}, our reference {operation.reference}"]
    lines += ["", "The request:", body_as_text(content)] if content.body else []
    return action._replace(
        name="company.operation",
        risk="critical",
        could_be=("company.operation", *(action.could_be or (action.name,))),
        summary=f"Approve the terms of {company.domain}: {summary if operation.summary else operation.id}",
        preview="\n".join(lines),
    )
