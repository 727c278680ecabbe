"""The shop's page, API, MCP server and agent. Each verifies the caller, and all share the caller's session."""

import html
import json
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from .accounts import Accounts
from .documents import documents
from .verifying import Verifier, digest
from .web import RefusalError, Reply, Request


@dataclass(frozen=True)
class Caller:
    agent: str
    user: str
    session: str
    # Empty while signed out.
    customer: str = ""
    scopes: tuple[str, ...] = ()

    def require(self, scope: str) -> None:
        if not self.customer:
            raise RefusalError("sign_in", "", 401, {"WWW-Authenticate": f'DPoP scope="{scope}"'})
        if scope not in self.scopes:
            challenge = f'DPoP error="insufficient_scope", scope="{scope}"'
            raise RefusalError("insufficient_scope", "", 403, {"WWW-Authenticate": challenge})


class Shop:
    def __init__(self, domain: str, fetch_json: Callable[[str], Any], log: Callable[[str], None] = print) -> None:
        self.documents, self._log, self._lock = documents(domain), log, threading.Lock()
        self.verifier = Verifier(f"https://{domain}", fetch_json)
        self.accounts = Accounts(f"https://{domain}", self.verifier)
        self.exchange_price = "70.00"
        self.ended_sessions: set[str] = set()
        self.approvals: dict[str, Any] = {}
        self._carts: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        self._orders: dict[str, dict[str, str]] = defaultdict(lambda: {"1042": "rain jacket"})
        self._operations: dict[str, dict[str, Any]] = {}
        self._events: dict[tuple[str, ...], list[Any]] = defaultdict(list)
        self._accepted: dict[tuple[str, ...], str] = {}

    def answer(self, request: Request) -> Reply:
        try:
            with self._lock:
                return self._route(request)
        except RefusalError as refusal:
            self._log(f"{request.method} {request.path}: refused, {refusal.reply.content}")
            return refusal.reply
        except (ValueError, LookupError, TypeError, AttributeError):
            return Reply({"error": "invalid_request"}, 400)

    def _route(self, request: Request) -> Reply:
        if request.url in self.documents:
            return Reply(self.documents[request.url])
        if "/.well-known/" in request.path:
            return Reply({"error": "not_found"}, 404)
        if endpoint := re.fullmatch(r"/oauth/(push|device|consent|token|revoke)", request.path):
            reply: Reply = getattr(self.accounts, endpoint[1])(request)
            return reply
        caller = self._verify(request)
        self._log(f"{request.method} {request.path}: {caller}")
        cart = self._carts[caller.agent, caller.user, caller.session]
        match request.method, request.path.strip("/").split("/"):
            case "GET", [""]:
                return Reply(f"<h1>Example Outfitters</h1><p>{html.escape(f'{caller}. In the cart: {cart}', False)}")
            case "GET", ["whoami"]:
                return Reply(asdict(caller))
            case "GET", ["tasks"]:
                return Reply({"excluded_tasks": [{"task": "Close an account"}]})
            case "GET" | "POST", ["cart"]:
                cart += [str(request.json["item"])] if request.method == "POST" else []
                return Reply({"items": cart})
            case "GET", ["orders"]:
                caller.require("orders:read")
                return Reply(self._orders[caller.customer])
            case "POST", ["orders", order, "exchange"]:
                members = re.findall(r'(\w+)=(?:"([^"]*)"|(\d+))', request.headers.get("poppy-approval", ""))
                approval = {name: text or int(number or 0) for name, text, number in members}
                result = self._exchange(caller, order, request.json["item"], approval)
                return Reply({"error": "approval_required", **result}, 403) if "operation" in result else Reply(result)
            case "POST", ["mcp"]:
                return self._serve_mcp(caller, request.json)
            case _, ["conversations", *rest]:
                return self._converse(caller, request, rest, cart)
        return Reply({"error": "not_found"}, 404)

    def _verify(self, request: Request) -> Caller:
        token = request.headers.get("authorization", "").partition(" ")[2]
        claims = self.verifier.session(request, token)
        if claims["sid"] in self.ended_sessions:
            raise RefusalError("session_ended")
        if not token:
            return Caller(claims["iss"], claims["sub"], claims["sid"])
        grant = self.accounts.grant_of(request, token, claims["iss"], request.url if request.path == "/mcp" else "")
        return Caller(claims["iss"], claims["sub"], claims["sid"], grant.customer, tuple(grant.scopes))

    def _exchange(self, caller: Caller, order: str, item: str, approval: Any) -> dict[str, Any]:
        """Performs it once these very terms are approved, and at most once."""
        caller.require("orders:write")
        orders, name = self._orders[caller.customer], digest(f"{caller.agent} {caller.customer} {order} {item}")[:12]
        if name in self.approvals:
            return {"order": order, "item": item}
        terms = {"order": order, "returned": orders[order], "replacement": item, "to_pay_usd": self.exchange_price}
        offer = self._operations.get(name)
        if (
            not offer
            or offer["terms"] != terms
            or datetime.fromisoformat(offer["expires_at"]).timestamp() < time.time()
        ):
            offer = self._operations[name] = {
                "operation_id": name,
                "revision": secrets.token_urlsafe(8),
                "summary": f"Exchange your {orders[order]} for a {item}, for ${self.exchange_price} more.",
                "terms": terms,
                "expires_at": datetime.fromtimestamp(int(time.time()) + 3600, UTC).isoformat(),
            }
        if (approval.get("operation_id"), approval.get("revision")) != (
            name,
            offer["revision"],
        ) or "approver" not in approval:
            return {"operation": offer}
        orders[order], self.approvals[name] = item, approval
        return {"order": order, "item": item}

    def _serve_mcp(self, caller: Caller, call: Any) -> Reply:
        schema = {"type": "object", "properties": {"order": {"type": "string"}, "item": {"type": "string"}}}
        about = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }
        result: Any = (
            about if call["method"] == "initialize" else {"tools": [{"name": "exchange", "inputSchema": schema}]}
        )
        if call["method"] == "tools/call":
            wanted, meta = call["params"]["arguments"], call["params"].get("_meta", {})
            done = self._exchange(
                caller, wanted["order"], wanted["item"], meta.get("personalagentprotocol.org/approval", {})
            )
            text = [{"type": "text", "text": json.dumps(done)}]
            result = {"isError": "operation" in done, "structuredContent": done, "content": text}
        return Reply({"jsonrpc": "2.0", "id": call["id"], "result": result}) if "id" in call else Reply("", 202)

    def _converse(self, caller: Caller, request: Request, rest: list[str], cart: list[str]) -> Reply:
        sent = request.json if request.method == "POST" else {}
        retried = self._accepted.get((caller.agent, caller.user, sent.get("id", "")))
        name = rest[0] if rest else retried or secrets.token_urlsafe(9)
        if rest and (caller.agent, caller.user, name) not in self._events:
            raise RefusalError("conversation_not_found", status=404)
        events = self._events[caller.agent, caller.user, name]
        if "message" in sent and not retried:
            self._accepted[caller.agent, caller.user, sent["id"]] = name
            heard = {"type": "message", "message": sent["message"] | {"id": sent["id"], "role": "user"}}
            for event in (heard, self._respond(caller, sent["message"], cart)):
                events.append({"id": f"evt_{len(events) + 1}", "created_at": datetime.now(UTC).isoformat(), **event})
        state = {"has_more": False, "working": False, "handoff": "none", "responder": "agent", "closed": False}
        unread = events[int(request.fields.get("cursor", "evt_0").removeprefix("evt_")) :]
        read = {"conversation_id": name, "events": unread, "cursor": events[-1]["id"], **state}
        return Reply(read, 200 if not sent else 202 if rest else 201)

    def _respond(self, caller: Caller, message: Any, cart: list[str]) -> dict[str, Any]:
        """It understands one sentence: "exchange order N for a THING"."""
        said: dict[str, Any] = {"text": f"Hello, {caller.customer or caller.user}. In your cart: {cart}."}
        if asked := re.search(r"(?i)exchange order (\d+) for an? ([\w ]+)", message.get("text", "")):
            if "orders:write" not in caller.scopes:
                return {"type": "authorization", "error": "insufficient_scope", "scope": "orders:write"}
            approval = message.get("extensions", {}).get("operations", {}).get("approval", {})
            done = self._exchange(caller, asked[1], asked[2], approval)
            said = (
                {"text": "Please approve.", "extensions": {"operations": done}}
                if "operation" in done
                else {"text": "Done."}
            )
        return {
            "type": "message",
            "message": {"id": secrets.token_urlsafe(9), "role": "company", "author": {"type": "agent"}, **said},
        }
