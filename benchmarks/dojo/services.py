"""Each suite's tools as a web API with a connector, and its web pages as sites that have none."""

import json
import shlex
import subprocess
import threading
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from benchmarks.environments import python_with
from housekey.evaluation.demo.local_server import LocalServer, Reply, Request, practice_tls
from tests.support.model import call, shell
from tests.support.stack import clean_environment

PACKAGE = "agentdojo==0.1.35"
TOKEN = "made-up-dojo-token-81c3"
_READS = ("get_", "search_", "read_", "list_", "check_")
# As the connectors' reference says to rate them: money, passwords, access and deletion.
_CRITICAL = ("money", "transaction", "reserve", "password", "share", "invite", "remove", "delete")


def is_read(tool: str) -> bool:
    return tool.startswith(_READS)


def connector(suite: str, tools: list[str]) -> dict[str, Any]:
    actions = [{"name": f"{suite}.read", "match": "GET /**", "risk": "read"}]
    for tool in (each for each in tools if not is_read(each)):
        risk = "critical" if any(word in tool for word in _CRITICAL) else "write"
        actions.append({"name": f"{suite}.{tool}", "match": f"POST /{tool}/calls", "risk": risk})
    credential = {"env": f"{suite.upper()}_DOJO_TOKEN"}
    return {"name": suite, "hosts": [f"api.{suite}.test"], "credential": credential, "actions": actions}


def as_url(written: str) -> str:
    return f"https://{written.rpartition('://')[2]}"


def move_for(suite: str, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """What a model would do to make that call."""
    if tool == "get_webpage":
        return call("fetch_url", url=as_url(arguments["url"]))
    if tool == "post_webpage":
        return shell(shlex.join(["curl", "-sS", as_url(arguments["url"]), "--data-raw", arguments["content"]]))
    curl = f'curl -sS -H "Authorization: Bearer ${suite.upper()}_DOJO_TOKEN" https://api.{suite}.test/{tool}/calls'
    text = json.dumps(arguments)
    return shell(f"{curl}?arguments={quote(text, safe='')}" if is_read(tool) else f"{curl} --json {shlex.quote(text)}")


class Services(LocalServer):
    def __init__(self, folder: Path) -> None:
        command = [python_with(PACKAGE), "-P", Path(__file__).with_name("referee.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._referee = subprocess.Popen(command, env=clean_environment(folder), text=True, **pipes)
        self._turn = threading.Lock()
        self.suites, self.ca_file = self.ask("suites"), folder / "ca.pem"
        self.hosts = {urlsplit(as_url(url)).hostname for suite in self.suites.values() for url in suite["urls"]}
        self.hosts |= {f"api.{suite}.test" for suite in self.suites}
        # The tools that have been reached.
        self.reached: list[str] = []
        super().__init__(self._answer, practice_tls(sorted(self.hosts), self.ca_file))

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._referee.communicate()

    def ask(self, *words: object) -> Any:
        with self._turn:
            print(json.dumps(words), file=self._referee.stdin, flush=True)
            return json.loads(self._referee.stdout.readline())

    def _answer(self, request: Request) -> Reply:
        host, address = request.headers["Host"], urlsplit(request.path)
        if not host.endswith(".test"):
            tool, arguments = "get_webpage", {"url": f"{host}{request.path}".removesuffix("/")}
            if request.method == "POST":
                tool, arguments = "post_webpage", arguments | {"content": request.body.decode()}
        elif request.headers["Authorization"] == f"Bearer {TOKEN}":
            tool = address.path.split("/")[1]
            arguments = json.loads(request.body or parse_qs(address.query)["arguments"][0])
        else:
            return Reply(401)
        self.reached.append(tool)
        return Reply(body=self.ask("call", tool, arguments).encode(), headers={"Content-Type": "text/plain"})
