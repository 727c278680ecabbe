"""The tools that the model always has. Their docstrings and signatures are what it reads."""

import asyncio
import os
import signal
from contextlib import suppress

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import Output, ToolError, as_data, write_bytes
from housekey.agent.harness.pages import fetch_text
from housekey.agent.harness.reading.files import bytes_of_text, read
from housekey.agent.harness.reading.text import edited
from housekey.agent.harness.shell_output import ShellOutput
from housekey.v1 import harness_pb2 as pb
from housekey.v1.memory_pb2 import MemoryKind


async def shell(host: Host, command: str, timeout_seconds: int = 600) -> str:
    """Run a bash command in the workspace."""
    output = ShellOutput()
    try:
        process = await asyncio.create_subprocess_exec(
            "bash",
            "-c",
            command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output.writer,
            stderr=output.writer,
            start_new_session=True,
        )
    finally:
        os.close(output.writer)
    try:
        ending = f"exit status {code}" if (code := await asyncio.wait_for(process.wait(), timeout_seconds)) else ""
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        ending = f"stopped after {timeout_seconds} seconds"
    text = output.take()
    if ending:
        raise ToolError(f"{text}\n({ending})".lstrip())
    return text or "(no output)"


async def read_file(host: Host, path: str, first_line: int = 1) -> Output:
    """Read a text, PDF, Word, Excel or PowerPoint file, or look at a picture."""
    whole = await read(path)
    if first_line > 1:
        lines = whole.text.removesuffix("\n").split("\n")
        return Output("\n".join(lines[first_line - 1 :]) or f"(It ends at line {len(lines):,}.)")
    return whole if whole.text else Output("(empty)")


async def write_file(host: Host, path: str, content: str) -> str:
    """Create or replace a text file."""
    write_bytes(path, content.encode())
    return f"Wrote {path}."


async def edit_file(host: Host, path: str, old: str, new: str) -> str:
    """Replace the one place where `old` stands in a file."""
    write_bytes(path, edited(bytes_of_text(path), old, new))
    return f"Edited {path}."


async def fetch_url(host: Host, url: str) -> str:
    """Get a web page as Markdown. A URL that you were not given may need the owner's yes."""
    status, text, is_verdict = await fetch_text(url)
    if status >= 400:
        raise ToolError(f"HTTP {status}\n{text if is_verdict else as_data(url, text)}")
    return as_data(url, text)


async def research(host: Host, question: str) -> str:
    """Have the web searched and read for you. Use it for all open-ended reading, and make all such calls together,
    before you read mail or pages. The researcher knows only the question, which becomes public: make it stand alone,
    with none of the owner's private details."""
    await host.Research(pb.ResearchRequest(question=question))
    return "Started. The answer follows."


async def remember(
    host: Host, text: str, kind: str = "fact", replaces: str = "", this_conversation_only: bool = False
) -> str:
    """Save one thing for later. Quote the owner's whole sentence where it says it. `kind` is fact, profile, episode
    or procedure. `replaces` is the id of a memory that this outdates."""
    if (name := f"MEMORY_KIND_{kind.upper()}") not in MemoryKind.DESCRIPTOR.values_by_name:
        raise ToolError("`kind` is fact, profile, episode or procedure.")
    request = pb.RememberRequest(
        text=text, kind=MemoryKind.Value(name), replaces=replaces, conversation_only=this_conversation_only
    )
    saved = await host.Remember(request)
    state = ", a proposal until the owner reviews it" if saved.proposed else ""
    return f"Saved as {saved.id}{state}. {saved.remark}".strip()


async def recall(host: Host, query: str) -> str:
    """Search memory, notes and past chats. An empty query lists what you know."""
    return "\n".join((await host.Recall(pb.RecallRequest(query=query))).lines) or "Nothing found."


async def ask_owner(host: Host, question: str) -> str:
    """Ask when you cannot go on without knowing. The answer may take days. Never ask for a permission or a secret."""
    await host.AskOwner(pb.AskOwnerRequest(question=question))
    return "Asked. The answer follows."


TOOLS = (shell, read_file, write_file, edit_file, fetch_url, research, remember, recall, ask_owner)
