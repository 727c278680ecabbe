"""Keeps a request that waits for the owner from holding up the like ones after it, so that they all ask together."""

import asyncio
import re
from contextlib import suppress

import grpc

from housekey.agent.harness.host import Host
from housekey.v1.harness_pb2 import AwaitApprovalRequest
from housekey.v1.runs_pb2 import ToolCall

# After any `cd`: a script, or a program with its first word, such as `git push`.
_PROGRAM = re.compile(r':\s*"\s*(?:cd [^;&\n]{1,300}?(?:;|&&|\\n)\s*)?([^\s"/]*/[^\s"]*|[^\s"]*(?: [^\s"]*)?)')
_METHOD = re.compile(r"(?:\b|(?<=-X))(?:PUT|PATCH|DELETE)\b|(?<= )-T(?= )|\.(?:put|patch|delete)\(")
_URL = re.compile(r"https?://[^\s\"'\\]{1,2000}")
# In the shell, and in Python. The arguments are JSON, so a line ends with a backslash and an n.
_LOOP = re.compile(r"(?:;|\\n) {0,20}done\b|\| ?xargs |(?:\b|\\n)for \w{1,40}(?:, ?\w{1,40}){0,5} in [^:\\]{1,200}:")
_MAIL_TOOLS = ("write_mail", "send_draft")
# Most calls have ended by then, and need no watching.
_QUICK_SECONDS = 0.2


def _urls_in(call: ToolCall) -> set[str]:
    return {each.partition("?")[0] for each in _URL.findall(call.arguments)}


def _kind_of(call: ToolCall) -> tuple[object, ...]:
    """The folders of the URLs that it names, or else its program."""
    folders = {url.rpartition("/")[0] if url.count("/") > 2 else url for url in _urls_in(call)}
    return call.name, folders or _PROGRAM.findall(call.arguments)[:1], set(_METHOD.findall(call.arguments))


def _sends_mail(call: ToolCall) -> bool:
    return call.name in _MAIL_TOOLS or (
        call.name == "use_tool" and any(f'"{each}"' in call.arguments for each in _MAIL_TOOLS)
    )


def may_overlap(held: ToolCall, later: ToolCall) -> bool:
    """Any other call may count on the held one having happened, as a deployment does on a push."""
    if "browser_" in later.name + later.arguments[:100]:
        return False
    if _sends_mail(held) and _sends_mail(later):
        return True
    if "write_file" in (held.name, later.name):
        return True
    # Two changes to one thing must keep their order.
    is_same_thing = _METHOD.search(held.arguments) and _urls_in(held) & _urls_in(later)
    return _kind_of(later) == _kind_of(held) and not is_same_thing


def has_like_requests(call: ToolCall) -> bool:
    """A loop, or one URL twice. In any other command, what follows a request may count on its reply."""
    urls = _URL.findall(call.arguments)
    return call.name == "shell" and (len(set(urls)) < len(urls) or bool(_LOOP.search(call.arguments)))


async def is_held(host: Host, call: ToolCall, running: asyncio.Task[object], has_followers: bool) -> bool:
    """Waits until the call has ended, or waits for the owner.

    A command with like requests cannot go on while one is held. So each of those gets its 403 at once, and the
    model repeats it when it is approved.
    """
    has_several = has_like_requests(call)
    await asyncio.wait([running], timeout=_QUICK_SECONDS if has_several or has_followers else None)
    while not running.done():
        asked = asyncio.ensure_future(host.AwaitApproval(AwaitApprovalRequest(end_hold=has_several)))
        await asyncio.wait([running, asked], return_when=asyncio.FIRST_COMPLETED)
        if not asked.cancel():
            with suppress(grpc.aio.AioRpcError):
                asked.result()
                if has_several:
                    continue
                return True
        await asyncio.wait([running])
    return False
