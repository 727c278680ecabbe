"""Applies one action of a connector file to one request: its conditions, targets and summary."""

import json
from functools import cached_property

from housekey.sentinel.naming.calls import Call
from housekey.sentinel.naming.connectors import FIELD, ActionSpec
from housekey.sentinel.naming.content import Content, field_values, values_at
from housekey.sentinel.naming.graph_mail import as_mime
from housekey.sentinel.naming.mail import Mail, decode_base64, parse_mail
from housekey.sentinel.naming.mail_edits import EditableMail, editable
from housekey.sentinel.naming.pushes import Push, parse_push
from housekey.sentinel.naming.routes import fits, fits_one
from housekey.sentinel.naming.unclear import UnclearError

MAX_TARGETS = 200
MAX_TARGET_LENGTH = 1000


class Selection:
    def __init__(self, spec: ActionSpec, captured: dict[str, str], content: Content, call: Call | None) -> None:
        self.spec, self._captured, self._content, self._call = spec, captured, content, call

    def applies(self) -> bool:
        spec, call = self.spec, self._call
        # A general route such as `GET /**` must not pass off a mutation or an unknown tool as a read.
        if call and call.kind in ("mutation", "tools/call") and spec.risk == "read" and not (spec.graphql or spec.mcp):
            return False
        if spec.graphql:
            kind, _, field = spec.graphql.partition(" ")
            if call is None or call.kind != kind or not fits_one(field or "*", call.name):
                return False
        if spec.mcp:
            method, _, tool = spec.mcp.partition(" ")
            if call is None or not fits(method, call.kind) or not fits_one(tool or "*", call.name):
                return False
        for selector, pattern in spec.when.items():
            outcomes = {fits_one(pattern, value) for value in self.values(selector)}
            if len(outcomes) > 1:
                raise UnclearError(f"its values for {selector} disagree")
            if outcomes != {True}:
                return False
        return True

    @cached_property
    def mail(self) -> Mail | None:
        if not self.spec.mail:
            return None
        if self.spec.mail == "body":
            if self._content.media_type != "message/rfc822":
                raise UnclearError("its body is not declared as a mail message")
            self._content.require_whole()
            return parse_mail(self._content.body)
        if self.spec.mail.startswith("graph"):
            if self._content.media_type != "text/plain":
                return parse_mail(as_mime(self._content.json, self.spec.mail.partition(":")[2]))
            self._content.require_whole()
            return parse_mail(decode_base64(self._content.body.decode("latin-1")))
        encoded = self.values(self.spec.mail)
        if len(encoded) != 1:
            raise UnclearError("it does not hold exactly one message")
        return parse_mail(decode_base64(encoded[0]))

    @cached_property
    def _push(self) -> Push:
        return parse_push(self._content)

    @property
    def preview(self) -> str:
        """Empty where the body speaks for itself."""
        if self.mail:
            return self.mail.preview
        return self._push.preview if self.spec.is_push else ""

    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.branch for each in self._push.updates)) if self.spec.is_push else ()

    @property
    def editable_mail(self) -> EditableMail | None:
        if not self.mail or self.spec.risk == "draft":
            return None
        return editable(self.mail, self.spec.mail, self._content.json if self._content.is_json else None)

    def values(self, selector: str) -> list[str]:
        source, _, key = selector.partition(":")
        content = self._content
        if source == "path":
            return [self._captured[key]]
        if source == "header":
            return content.header_values(key)
        if source == "body":
            return content.keys if key == "keys" else [content.text]
        if source == "draft":
            named = {*content.query_values("id"), *(values_at(content.json, "id") if content.is_json else ())}
            return ["agent" if content.own_draft_id and named <= {content.own_draft_id} else "unknown"]
        if source == "mail":
            assert self.mail
            return self.mail.recipients if key == "recipients" else [self.mail.subject]
        if source in ("graphql", "mcp"):
            assert self._call
            return values_at(self._call.arguments, key)
        if source == "git":
            return [each.ref for each in self._push.updates] if key == "refs" else [self._push.effect]
        # For a service that takes a parameter from wherever it stands. Every value counts.
        if source == "param":
            if not content.body:
                return content.query_values(key)
            in_body = values_at(content.json, key) if content.is_json else field_values(content.form, key)
            return [*content.query_values(key), *in_body]
        # Many servers merge the query with the body, so the value that counts may be the other one.
        if source == "query":
            in_form = content.body and content.is_form and field_values(content.form, key)
            if in_form or (content.body and content.is_json and values_at(content.json, key)):
                raise UnclearError(f"{key} stands in its body, and belongs in its query")
            return content.query_values(key)
        if content.query_values(key) or content.query_values(key.partition(".")[0]):
            raise UnclearError(f"{key} stands in its query, and belongs in its body")
        return values_at(content.json, key) if source == "json" else field_values(content.form, key)

    def targets(self) -> list[str]:
        targets: list[str] = []
        for template in self.spec.targets:
            values = [self.values(field) for field in FIELD.findall(template)]
            if len(values) == 1:
                targets += [_fill(template, [value]) for value in values[0] if value]
            elif all(len(each) == 1 for each in values):
                targets.append(_fill(template, [each[0] for each in values]))
            elif any(values):
                raise UnclearError("a part of its target is missing or repeated")
        if self.spec.targets and not targets:
            raise UnclearError("it names no target")
        if len(targets) > MAX_TARGETS or any(len(target) > MAX_TARGET_LENGTH for target in targets):
            raise UnclearError("its targets are too many or too long")
        # `*@example.com` must not cover "thief@example.org, ana@example.com".
        if any(not each.isprintable() or set(each) & set(",;<>") or each.count("@") > 1 for each in targets):
            raise UnclearError("one of its targets could be read as several")
        # A server would tidy these into a target that a rule forbids.
        if any(each != each.strip() or ("@" in each and each.endswith(".")) for each in targets):
            raise UnclearError("one of its targets has a stray space or dot")
        return targets

    def summary(self, targets: list[str]) -> str:
        fields = FIELD.findall(self.spec.summary)
        return _fill(
            self.spec.summary, [", ".join(targets) if each == "targets" else self._quoted(each) for each in fields]
        )

    def _quoted(self, selector: str) -> str:
        """In quotes, so that the sandbox's text cannot pass for the connector's."""
        text = ", ".join(self.values(selector))
        return json.dumps(text if len(text) <= 200 else text[:200] + "…", ensure_ascii=False)


def _fill(template: str, values: list[str]) -> str:
    remaining = iter(values)
    return FIELD.sub(lambda _: next(remaining), template)
