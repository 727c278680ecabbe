"""The outside world of the tests: one loopback server that stands in for every remote host."""

import json
import secrets

from housekey.authd.credentials.checking import USER_AGENT as CHECK_AGENT
from housekey.evaluation.demo.local_server import LocalServer, Reply, practice_tls
from tests.support.lab import LAB, LAB_HOST, Lab
from tests.support.mail_servers import new_identity

API = "https://api.acme.test"
# No connector names these two.
WEB, OTHER = "https://web.test", "https://other.test"
HOSTS = ("api.acme.test", "git.acme.test", "mail.test", "web.test", "other.test", "index.test")
INDEX = "https://index.test"
# Built-in connectors name these. `connect_to` leads them here too, so the real ones are never dialled.
HOSTS += ("github.com", "api.github.com", "gmail.googleapis.com", "slack.com", "api.telegram.org")
HOSTS += ("www.googleapis.com", "files.slack.com", "api.notion.com")
HOSTS += ("graph.microsoft.com", "raw.githubusercontent.com", "gitlab.com")
HOSTS += (*(f"{each}.googleapis.com" for each in ("docs", "sheets", "people", "tasks")), "oauth2.googleapis.com")
HOSTS += ("api.todoist.com", "api.linear.app", "jira.test", "home-assistant.test", "login.microsoftonline.com")
HOSTS += ("discord.com", "cdn.discordapp.com", "matrix.test")
# Providers of models, which are asked for their lists when a model is set.
AZURE_HOST = "made-up.openai.azure.com"
HOSTS += ("api.anthropic.com", "api.openai.com", "openrouter.ai", "generativelanguage.googleapis.com", AZURE_HOST)
HOSTS += ("api.deepseek.com", "api.groq.com")
# The example company, another one, and an object store.
HOSTS += ("shop.test", "api.shop.test", "rival.test", "api.rival.test", "storage.test")
# Search engines, and sites to research.
SITES = tuple(f"site{number}.test" for number in range(10))
HOSTS += ("html.duckduckgo.com", "en.wikipedia.org", "api.search.brave.com", "searx.test", *SITES)
# What authd asks when a model is set. Only a test that has a route for them sees them in `requests`.
_LOOK_UPS = ("/models", "/props", "/api/ps")
AGENT = "https://agent.test"
CONNECTOR = """\
name: acme
hosts: [api.acme.test, git.acme.test]
credential:
  env: ACME_TOKEN
  places: ["header:Authorization", "query:key"]
labels: [private, untrusted]
actions:
  - {name: acme.delete, match: "DELETE /**", risk: critical}
  - {name: acme.send, match: "POST /messages", risk: write}
  - {name: acme.draft, match: "POST /drafts", risk: draft}
  - {name: acme.read, match: "GET /**", risk: read}
"""


class World(LocalServer):
    """It echoes each request, unless `routes` has a function for its path or host. `requests` holds what arrived."""

    def __init__(self, folder):
        self.ca_file, self.routes = folder / "world-ca.pem", {}
        # Otherwise every credential passes its check, and no route or record sees that.
        self.shows_checks = False
        self.mail_ca_file = folder / "mail-ca.pem"
        self.mail_identity = new_identity(self.mail_ca_file)
        # Made up here, with characters that change when they are encoded.
        self.token = f"real/{secrets.token_hex(12)}+k=y"
        self.lab = Lab(folder)
        super().__init__(self._answer, practice_tls(HOSTS, self.ca_file))

    def __exit__(self, *details):
        self.lab.__exit__(*details)
        super().__exit__(*details)

    @property
    def settings(self):
        return {
            "network": {"ca_files": [str(self.ca_file), str(self.mail_ca_file), str(self.lab.ca_file)]},
            "network.connect_to": {f"{host}:443": self.address for host in HOSTS}
            | {f"{LAB_HOST}:443": self.lab.address},
            "identity": {"url": AGENT},
            "vault": {"store_url": LAB, "store_token_file": "store.token"},
        }

    def _answer(self, request):
        if request.headers["User-Agent"] == CHECK_AGENT and not self.shows_checks:
            self.requests.remove(request)
            return Reply(body=b"{}")
        if route := self.routes.get(request.path.partition("?")[0]) or self.routes.get(request.headers["Host"]):
            return route(request)
        if request.headers["User-Agent"] == "Housekey" and request.path.partition("?")[0].endswith(_LOOK_UPS):
            self.requests.remove(request)
            return Reply(404)
        echo = {"path": request.path, "headers": dict(request.headers), "length": len(request.body)}
        return Reply(body=json.dumps(echo).encode())

    def reset(self):
        self.routes.clear()
        self.requests.clear()
        self.connection_count, self.shows_checks = 0, False


def connect_acme(stack, world):
    stack.write("connectors/acme.yaml", CONNECTOR)
    stack.ok("connect", "acme", "--token-stdin", stdin=world.token)
