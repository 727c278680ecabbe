"""Real git in the sandbox, with the github connector. A local `git http-backend` stands in for github.com."""

import base64
import gzip
import hashlib
import subprocess
import zlib
from email.parser import BytesParser

import pytest

from housekey.evaluation.demo.local_server import Reply
from housekey.v1.approvals_pb2 import ApproveRequest, DenyRequest
from housekey.v1.vocabulary_pb2 import SCOPE_ALWAYS
from tests.support.session import Exec
from tests.support.stack import SYSTEM_PATH

URL = "https://github.com/ana/app.git"
COMMIT = "git add . && git -c user.name=Agent commit -qm more"


class Hub:
    def __init__(self, folder, token):
        self._token, self._repository = token, folder / "ana/app.git"
        self._environment = {"PATH": SYSTEM_PATH, "GIT_PROJECT_ROOT": str(folder), "GIT_HTTP_EXPORT_ALL": "1"}
        self._repository.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main")
        history = b"commit refs/heads/main\ncommitter A <a@a.test> 0 +0000\ndata 0\nM 644 inline README\ndata 3\nhi\n"
        self.git("fast-import", "--quiet", input=history)

    def git(self, *arguments, env=None, **options):
        options |= {"cwd": self._repository, "env": self._environment | (env or {}), "capture_output": True}
        return subprocess.run(["git", *arguments], check=True, **options).stdout

    def __call__(self, request):
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if login.partition(":")[2] != self._token:
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        path, _, query = request.path.partition("?")
        body = gzip.decompress(request.body) if request.headers["Content-Encoding"] else request.body
        given = {"REQUEST_METHOD": request.method, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": "ana"}
        given |= {"CONTENT_TYPE": request.headers.get("Content-Type", ""), "CONTENT_LENGTH": str(len(body))}
        given |= {"GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}
        head, _, content = self.git("http-backend", env=given, input=body).partition(b"\r\n\r\n")
        headers = dict(BytesParser().parsebytes(head))
        return Reply(int(headers.pop("Status", "200")[:3]), content, headers)


@pytest.fixture
def hub(owner, world, tmp_path):
    owner.connect("github", world.token)
    world.routes["github.com"] = Hub(tmp_path, world.token)
    return world.routes["github.com"]


def test_fetching_asks_nothing_and_a_large_push_needs_one_yes(owner, hub, world):
    shell = owner.shell()
    assert "refs/heads/main" in shell.ok("git ls-remote https://u:$GITHUB_TOKEN@github.com/ana/app.git")
    assert shell.ok(f"git clone -q {URL} && cd app && cat README") == "hi\n"
    assert world.token not in shell.ok("env; git config --list")
    shell.ok(f"head -c 2097152 /dev/urandom > large && {COMMIT}")
    assert owner.pending == []

    assert "403" in shell.run("git push").output
    approval = owner.approve_once()
    assert (approval.action, approval.targets) == ("github.push", ["ana/app", "ana/app#main"])
    assert "Move refs/heads/main from " in approval.preview
    assert '(add "large": 2,097,152 bytes, which is too much to show)' in approval.consequence.text
    assert hub.git("ls-tree", "--name-only", "main") == b"README\n"

    shell.ok("git push")
    assert hub.git("cat-file", "-s", "main:large") == b"2097152\n"
    pushes = [len(each.body) for each in world.requests if each.path.endswith("/git-receive-pack")]
    assert pushes[:-1] == [4, 4], "each try began with a probe"

    shell.ok(f"date > small && {COMMIT}")
    assert "403" in shell.run("git push").output
    assert [each.action for each in owner.pending] == ["github.push"]


def test_leave_to_push_to_a_repository_covers_neither_deleting_nor_another_one(stack, owner, hub):
    stack.write("rules.yaml", "rules: [{action: github.*, targets: [ana/app], mode: allow}]")
    hub.git("clone", "--bare", ".", "../other.git")
    shell = owner.shell()

    shell.ok(f"git clone -q {URL} && cd app && git push origin main:topic")
    assert "403" in shell.run("git push origin :topic").output
    assert "403" in shell.run("git push https://github.com/ana/other.git main:topic").output

    assert hub.git("branch", "--format=%(refname:short)") == b"main\ntopic\n"
    asked = [(each.action, *each.targets) for each in owner.pending]
    assert asked == [("github.delete", "ana/app", "ana/app#topic"), ("github.push", "ana/other", "ana/other#topic")]


def asked_for(stack, owner, shell, command):
    """Denies it, so that the next one stands alone."""
    assert "403" in shell.run(command).output
    [approval] = owner.pending
    stack.gateway.approvals.Deny(DenyRequest(ids=[approval.id]))
    return approval, [
        (fact.label, fact.text.split(" ", fact.label in ("Commit", "Lost"))[-1]) for fact in approval.consequence.facts
    ]


def commit(message):
    return f"git add . && git -c user.name=Agent commit -qm '{message}'"


@pytest.mark.parametrize("has_filters", [True, False])
def test_a_push_shows_its_branch_commits_and_diffs_and_whether_it_is_forced(stack, owner, hub, world, has_filters):
    hub.git("config", "uploadpack.allowFilter", str(has_filters))  # GitHub has them
    shell = owner.shell()
    shell.ok(f"git clone -q {URL} && cd app && seq 5000 > numbers && {commit('Count')}; git push; true")
    owner.approve_once()
    shell.ok("git push")

    # git sends the changed file as a delta against the one that the server has.
    shell.ok(f"sed -i s/^2500$/half/ numbers && echo hunter2 > secret && {commit('Halve')}")
    approval, facts = asked_for(stack, owner, shell, f"rm secret && {commit('Tidy')} && git push")
    assert approval.summary == 'Push 2 commits to "main" in ana/app'
    assert facts == [
        ("Branch", "main"),
        ("Forced", "No"),
        ("Commit", '"Tidy"'),
        ("Commit", '"Halve"'),
        ("Files", '"numbers", "secret"'),
    ]
    assert " 2499\n-2500\n+half\n 2501\n" in approval.consequence.text
    assert "+hunter2" in approval.consequence.text, "it leaves, though the last commit removes it"
    assert not approval.consequence.unknowns

    approval, facts = asked_for(stack, owner, shell, "git push origin main:topic")
    assert (approval.summary, facts[1]) == ('Push 2 commits to the new "topic" in ana/app', ("Forced", "No, it is new"))

    shell.ok(f"git reset -q --hard origin/main~ && echo ho > README && {commit('Rewrite')}")
    approval, facts = asked_for(stack, owner, shell, "git push --force")
    assert approval.summary == 'Force-push 1 commit, dropping 1 commit, to "main" in ana/app'
    assert facts[1:4] == [("Forced", "Yes: the branch loses 1 commit"), ("Commit", '"Rewrite"'), ("Lost", '"Count"')]
    assert "-hi\n+ho" in approval.consequence.text

    approval, _ = asked_for(stack, owner, shell, "git push --force origin HEAD~:main")
    assert approval.summary == 'Force-push 0 commits, dropping 1 commit, to "main" in ana/app'

    # The flag alone forces nothing.
    shell.ok("git -c user.name=Agent merge -q --no-edit origin/main")
    approval, facts = asked_for(stack, owner, shell, "git push --force")
    assert (approval.summary, facts[1]) == ('Push 2 commits to "main" in ana/app', ("Forced", "No"))


def test_a_push_that_cannot_be_read_says_so_and_claims_nothing(stack, owner, hub, world):
    shell = owner.shell()
    shell.ok(
        f"git clone -q {URL} && cd app && echo ho > README && git add . && git -c user.name=A commit -q --amend -m B"
    )
    world.routes["/ana/app.git/git-upload-pack"] = lambda request: Reply(503)

    approval, facts = asked_for(stack, owner, shell, "git push --force")

    assert (approval.summary, facts[1]) == ('Push, perhaps by force, to "main" in ana/app', ("Forced", "Not known"))
    assert "is forced is not known, since the service answered a read with HTTP 503" in approval.consequence.unknowns[0]


def test_a_pack_that_inflates_past_the_readers_memory_is_not_known(stack, owner, hub):
    size, packer = 700 << 20, zlib.compressobj(1)
    header = [0x30 | size & 15, *(size >> shift & 127 for shift in range(4, 32, 7))]
    pack = b"PACK\0\0\0\2\0\0\0\1" + bytes(each | 128 for each in header[:-1]) + bytes(header[-1:])
    pack += b"".join(packer.compress(bytes(1 << 20)) for _ in range(700)) + packer.flush()
    command = f"{'0' * 40} {'1' * 40} refs/heads/a".encode()
    body = b"%04x%s0000%s%s" % (len(command) + 4, command, pack, hashlib.sha1(pack).digest())

    with Exec(stack) as run:
        assert run.post(f"{URL}/git-receive-pack", body, token="GITHUB_TOKEN").verdict == "ask"

    [approval] = owner.pending
    assert approval.summary == 'Push "refs/heads/a" to ana/app'
    assert "too much time or memory" in approval.consequence.unknowns[0]


def test_branches_are_targets_and_older_patterns_reach_neither_more_nor_less(stack, owner, hub):
    shell = owner.shell()
    shell.ok(f"git clone -q {URL} && cd app")

    def passes(*branches):
        return shell.run("git push origin " + " ".join(f"main:refs/heads/{each}" for each in branches)).status == 0

    def with_rules(*rules):
        stack.write("rules.yaml", f"rules: [{', '.join(f'{{action: github.push, {each}}}' for each in rules)}]")
        stack.ok("policy", "check")

    with_rules("targets: ['*/docs', '*docs', '*@example.com'], mode: allow")
    assert not passes("x/docs", "x@example.com"), "these patterns named repositories"
    with_rules("targets: [ana/app], mode: allow", "targets: ['*prod*', '*@example.com'], mode: deny")
    assert passes("prod", "a@example.com"), "and so did these"

    with_rules("targets: ['ana/*#agent/*'], mode: allow")
    assert (passes("agent/a", "agent/b"), passes("agent/c", "mine")) == (True, False)
    with_rules("targets: [ana/app], mode: allow", "targets: ['*#release'], mode: deny")
    assert (passes("other"), passes("more", "release")) == (True, False)
    by_api = 'curl -s -X PUT -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/repos/ana/app/contents/a'
    assert '"deny"' in shell.ok(by_api), "its branch is not known"

    with_rules()
    assert not passes("topic")
    always = ApproveRequest(ids=[owner.pending[-1].id], scope=SCOPE_ALWAYS)
    assert stack.gateway.approvals.Approve(always).grants[0].targets == ["ana/app#topic"]
    assert (passes("topic"), passes("second")) == (True, False)
    stack.ok("grants", "add", "github.push", "--target", "ana/app#s*")
    assert (passes("second"), passes("third")) == (True, False)
    stack.ok("grants", "add", "github.push", "--target", "ana/app")
    stack.ok("targets", "sensitive", "ana/app#live")
    assert (passes("third"), passes("live")) == (True, False)


def test_commits_have_the_author_whom_the_owner_names_even_after_a_new_token(stack, owner, hub, world):
    owner.connect("slack", world.token)
    assert "a name and an address" in stack.refuses("connections", "author", "github", "ana@example.com")
    assert "takes no commits" in stack.refuses("connections", "author", "slack", "A <a@example.com>")
    stack.ok("connections", "author", "github", "Ana O'Neill $(id) <ana@example.com>")
    owner.connect("github", world.token)
    commit = "git init -q a && cd a && git commit -q --allow-empty -m a && git log -1 --format='%an <%ae>, %ce'"

    assert owner.shell().ok(commit) == "Ana O'Neill $(id) <ana@example.com>, ana@example.com\n"
    stack.ok("connections", "author", "github", "")
    assert "agent@housekey.invalid" in owner.shell().ok(commit)


def test_a_private_raw_file_is_read_with_the_token(owner, hub, world):
    url = "https://raw.githubusercontent.com/ana/app/main/README"
    owner.shell().ok(f'curl -fsS -H "Authorization: Bearer $GITHUB_TOKEN" {url}')

    assert world.requests[-1].headers["Authorization"] == f"Bearer {world.token}"


def test_git_works_at_gitlab_too(owner, world, tmp_path):
    owner.connect("gitlab", world.token)
    world.routes["gitlab.com"] = Hub(tmp_path, world.token)
    shell = owner.shell()
    shell.ok(f"git clone -q https://gitlab.com/ana/app.git && cd app && echo more >> README && {COMMIT}")

    assert shell.run("git push").status
    approval = owner.approve_once()
    assert (approval.action, approval.targets) == ("gitlab.push", ["ana/app", "ana/app#main"])
    shell.ok("git push")
