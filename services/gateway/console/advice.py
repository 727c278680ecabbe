"""Words Housekey's messages for the console. The services name a command, and here that becomes a link to its page."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup


class Page(NamedTuple):
    words: str
    # Empty if there is none. `{}` stands for the command's first argument.
    path: str = ""


_CONNECTIONS, _MEMORY = Page("the Connections page", "/connections"), Page("the Memory page", "/memory")
_COSTS, _RULES = Page("the Costs page", "/costs"), Page("the Rules page", "/rules")
_MODEL, _HOOKS = Page("the Model page", "/connections/model"), Page("the Hooks page", "/hooks")
_ACCOUNT, _RUN = Page("your account's page", "/settings"), Page("the run's page", "/runs/{}")
_IMPORTS = Page("the Import page", "/imports")
# By a command's first words. The longest that fits is taken.
PAGES = {
    "approvals": Page("the Approvals page", "/approvals"),
    "approvals show {}": Page("its page", "/approvals/{}"),
    "audit": Page("the Audit page", "/audit"),
    "channels": Page("the Chat apps page", "/channels"),
    "chat": Page("the chat", "/"),
    "connect": _CONNECTIONS,
    "connect {}": Page("its connection's page", "/connections/new/{}"),
    "connections": _CONNECTIONS,
    "connectors list": _CONNECTIONS,
    "disconnect": _CONNECTIONS,
    "doctor": Page("the operator's Doctor page", "/doctor"),
    "effects list --run {}": _RUN,
    "events": _HOOKS,
    "sites": Page("the Sites page", "/sites"),
    "goals": Page("the Goals page", "/goals"),
    "grants": Page("the Grants page", "/grants"),
    "hooks": _HOOKS,
    "import": _IMPORTS,
    "imports": _IMPORTS,
    "logs": Page("the operator's log"),
    "mcp": _CONNECTIONS,
    "memory": _MEMORY,
    "memory restore {}": Page("its page", "/memory/{}"),
    "model": _MODEL,
    "policy": _RULES,
    "restores": Page("the Restore page", "/restore"),
    "routines": Page("the Routines page", "/routines"),
    "runs show": Page("the Runs page", "/runs"),
    "runs show {}": _RUN,
    "skills": Page("the Skills page", "/skills"),
    "skills show {}": Page("its page", "/skills/{}"),
    "tokens": _ACCOUNT,
    "users": Page("the Household page", "/household"),
    "users budget": _COSTS,
    "users link": _ACCOUNT,
}
# These work only on the installation's own machine, so no page can stand in for them.
_ON_ITS_MACHINE = re.compile(r"\bhousekey (?:up|down|restore|folders vouch|identity)\b|--mount\b")
_ASK_THE_OPERATOR = "the operator can see to that on Housekey's machine"
# An option, and the field that stands for it.
_FIELDS = {
    "access": "The agent may",
    "address": "Mail address",
    "as": "A name for this account",
    "client-id": "Client id",
    "device": "Sign in with a code",
    "host": "Its host",
    "imap": "IMAP server",
    "no-check": "Store it without trying it",
    "no-token": "It needs no token",
    "scope": "Scopes",
    "smtp": "SMTP server",
    "token-stdin": "Or use a token",
    "untrusted": "Someone else wrote it",
    "user": "User name",
}
_MARKED = re.compile(
    r"(?P<verb>\b[Rr]un )?`housekey (?P<quoted>[^`\n]{1,500})`"
    r"|(?<=: )housekey (?P<bare>[^\n]{1,500})"
    r"|(?P<costs>the console's Costs page(?:, or with `housekey [^`\n]{1,500}`)?)"
    r"|`(?P<code>[^`\n]{1,2000})`"
    rf"|(?<![\w-])--(?P<option>{'|'.join(_FIELDS)})(?![\w-])"
)
_CLAUSE_END = re.compile(r"([.;] |\n|\.$)")


def _page_of(command: str) -> Page | None:
    words = command.split()
    for length in range(min(len(words), 4), 0, -1):
        *start, last = words[:length]
        if page := PAGES.get(" ".join([*start, last])):
            return page
        if re.fullmatch(r"\w[\w.-]*", last) and (page := PAGES.get(" ".join([*start, "{}"]))):
            return page._replace(path=page.path.format(quote(last)))
    return None


def _without_machine_commands(text: str) -> str:
    parts = _CLAUSE_END.split(text)
    for at in range(0, len(parts), 2):
        if _ON_ITS_MACHINE.search(parts[at]):
            goes_on = at > 0 and parts[at - 1] == "; "
            parts[at] = _ASK_THE_OPERATOR if goes_on else f"T{_ASK_THE_OPERATOR[1:]}"
    return "".join(parts)


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each is words, and then the path that they link to, "code" or nothing."""
    text, end = _without_machine_commands(text), 0
    for found in _MARKED.finditer(text):
        yield (before := text[end : found.start()]), ""
        end = found.end()
        if found["option"]:
            yield f"“{_FIELDS[found['option']]}”", ""
        elif found["code"]:
            yield found["code"], "code"
        elif page := _COSTS if found["costs"] else _page_of(found["quoted"] or found["bare"]):
            if found["verb"]:
                yield {"run ": "use ", "Run ": "Use "}[found["verb"]], ""
            begins_sentence = not found["verb"] and (before.endswith(". ") or not found.start())
            yield page.words[0].upper() + page.words[1:] if begins_sentence else page.words, page.path
        else:
            yield found[0], ""
    yield text[end:], ""


def as_text(text: str) -> str:
    return "".join(f"`{words}`" if kind == "code" else words for words, kind in _pieces(text))


def as_html(text: str) -> Markup:
    forms = {"": Markup("{0}"), "code": Markup("<code>{0}</code>")}
    link = Markup('<a href="{1}">{0}</a>')
    return Markup().join(forms.get(kind, link).format(words, kind) for words, kind in _pieces(text))
