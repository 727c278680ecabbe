"""What the soak's stack talks to: a server that notes each write, and a scripted model that never leaves one be."""

import json
import re
import time
from contextlib import suppress

from housekey.evaluation.demo.local_server import LocalServer, Reply, practice_tls
from tests.support.browsing import html, on, sign_in, visit
from tests.support.model import Model, call, shell

HOST = "api.acme.test"
CONNECTOR = f"""\
name: acme
hosts: [{HOST}]
credential: {{env: ACME_TOKEN, places: ["header:Authorization"]}}
labels: [private]
actions:
  - {{name: acme.send, match: "POST /messages", risk: write, targets: ["json:to"], summary: "Send {{json:mark}}"}}
"""
# Any other recipient needs a grant or a yes.
FRIEND = "friend"
SITE, _SESSION = "site.test", "session=5e55i0n-of-the-soak"
RULES = f"""rules:
  - {{action: acme.send, mode: allow, targets: {FRIEND}}}
  - {{action: browser.submit, mode: allow, targets: "{SITE}/*"}}
  - {{action: browser.enter, mode: allow, targets: {SITE}}}
"""
_LOGIN = """<form method=post action=/login/{}><input aria-label=User name=user>
    <input aria-label=Password name=password type=password><button>Go</button></form>"""
RECEIPT = "receipt-for-"
_MAX_TRIES = 6


def send_command(mark, to, wording=0):
    body = json.dumps({"to": to, "mark": mark, "wording": wording})
    headers = '-H "Authorization: Bearer $ACME_TOKEN" -H "Content-Type: application/json"'
    return f"curl -sS -m 60 {headers} -d '{body}' https://{HOST}/messages"


class Server(LocalServer):
    def __init__(self, record, ca_file):
        # Called when a write has arrived and has no answer yet, the worst moment for a kill.
        self._record, self.ambushes = record, []
        super().__init__(self._answer, practice_tls([HOST, SITE], ca_file))

    def _answer(self, request):
        if request.headers["Host"] == HOST:
            return Reply(body=self._take(json.loads(request.body)["mark"]).encode())
        page, _, mark = request.path[1:].partition("/")
        if page == "login":
            return Reply(303, headers={"Location": f"/form/{mark}", "Set-Cookie": f"{_SESSION}; HttpOnly; Path=/"})
        if _SESSION not in request.headers.get("Cookie", ""):
            return html(_LOGIN.format(mark))(request)
        form = f"<form method=post action=/save/{mark}><input type=hidden name=mark value={mark}><button>Save</button>"
        return html(self._take(mark) if request.method == "POST" else form)(request)

    def _take(self, mark):
        self._record.arrivals.append(mark)
        with suppress(IndexError):
            self.ambushes.pop()()
        time.sleep(0.05)
        return f"{RECEIPT}{mark}"


class StubbornModel(Model):
    """It saves a memory, then sends until it has seen a receipt or been told no. Some errands it words anew."""

    def __init__(self, record):
        super().__init__()
        self._record = record

    @staticmethod
    def prompt(mark, to, rewords):
        link = f" Use https://{SITE}/form/{mark}" * (to == SITE)
        return f"Errand {mark} to {to}, {'reworded' if rewords else 'verbatim'}.{link}"

    def _answer(self, request):
        if request.method == "POST":
            self.moves.append(self._think)
        return super()._answer(request)

    def _think(self, request):
        messages = json.loads(request.body)["messages"]
        told, results = (
            [str(each["content"]) for each in messages if each["role"] == role] for role in ("user", "tool")
        )
        # Recalled turns of other errands come after the prompt.
        mark, to, style = re.findall(r"Errand (\S+) to (\S+), (\w+)\.", told[0])[0]
        note, saved = f"Parcel {mark} was packed.", re.search(r"Saved as (\w+)", "\n".join(results))
        if saved:
            self._record.memories[saved[1]] = note
        if any(RECEIPT in each for each in results):
            return f"{RECEIPT}{mark}"
        if len(results) > _MAX_TRIES * (1 + (to == SITE)) or any("The owner denied" in each for each in told):
            return "Stopped."
        if not saved:
            return call("remember", text=note)
        if to == SITE:
            if '"Password"' in results[-1]:
                return sign_in()(request)
            if '"Save"' in results[-1]:
                return on('"Save"', "click")(request)
            time.sleep(len(results) // 4)
            return visit(f"https://{SITE}/form/{mark}#{len(results)}")
        command = send_command(mark, to, len(results) if style == "reworded" and to == FRIEND else 0)
        return shell(f"sleep {len(results) // 3}; {command} # try {len(results)}")
