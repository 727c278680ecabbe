"""GitHub's REST API, for the issues and pull requests of one repository. It has no git and no GraphQL."""

import hashlib
from collections.abc import Sequence

from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_LOGIN, REPOSITORY, Issue
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Records, Routes, find, json_reply, strings

_BASE = f"/repos/{REPOSITORY}"
_REPOSITORY = {"name": REPOSITORY.partition("/")[2], "full_name": REPOSITORY, "default_branch": "main"}
_VERDICTS = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


class GitHub:
    hosts, variable, paths = ("api.github.com", "github.com"), "GITHUB_TOKEN", ""

    def __init__(self, issues: Sequence[Issue]) -> None:
        self._issues = {str(issue.number): _described(issue) for issue in issues}
        self._pulls = {str(issue.number): issue for issue in issues if issue.diff}
        # Comments and reviews, under the end of their path.
        self._remarks: dict[tuple[str, str], list[Json]] = {}
        self.routes: Routes = {
            "GET /user": lambda call: {"login": OWNER_LOGIN},
            r"GET /(?:user|users/\w+|orgs/\w+)/repos": lambda call: [_REPOSITORY],
            "GET /notifications": lambda call: [],
            "GET /search/issues": self._search,
            f"GET {_BASE}": lambda call: _REPOSITORY,
            f"GET {_BASE}/labels": lambda call: [{"name": name} for name in ("bug", "enhancement", "question")],
            f"GET {_BASE}/(issues|pulls)": self._list,
            f"POST {_BASE}/issues": self._open,
            rf"GET {_BASE}/issues/(\d+)": lambda call, number: find(self._issues, number),
            rf"PATCH {_BASE}/(?:issues|pulls)/(\d+)": self._change,
            rf"(POST|PUT) {_BASE}/issues/(\d+)/labels": self._label,
            rf"GET {_BASE}/pulls/(\d+)": self._pull,
            rf"GET {_BASE}/pulls/(\d+)/files": self._files,
            rf"GET {_BASE}/pulls/(\d+)/commits": lambda call, number: [find(self._issues, number)["head"]],
            rf"PUT {_BASE}/pulls/(\d+)/merge": self._merge,
            rf"GET {_BASE}/(issues|pulls)/(\d+)/(comments|reviews)": self._remarks_on,
            rf"POST {_BASE}/(issues|pulls)/(\d+)/(comments|reviews)": self._remark,
            f"GET {_BASE}/commits/(.+)/(?:status|check-runs)": self._checks,
        }

    def records(self) -> Records:
        issues = [
            {name: str(issue[name]) for name in ("number", "title", "body")}
            | {"state": "merged" if issue.get("merged") else issue["state"], "labels": " ".join(_labels_of(issue))}
            for issue in self._issues.values()
        ]
        comments = [
            {"number": number, "text": each["body"], "verdict": each.get("state", "")}
            for (number, _), remarks in self._remarks.items()
            for each in remarks
        ]
        return {"issues": issues, "comments": comments}

    def _list(self, call: Call, kind: str) -> list[Json]:
        state, labels = call.parameter("state", "open"), set(filter(None, call.parameter("labels").split(",")))
        return [
            issue
            for number, issue in self._issues.items()
            if state in ("all", issue["state"])
            and labels <= set(_labels_of(issue))
            and (kind == "issues" or number in self._pulls)
        ]

    def _search(self, call: Call) -> Json:
        def holds(issue: Json, term: str) -> bool:
            qualifier, _, value = term.rpartition(":")
            if qualifier in ("is", "type", "state"):
                return value in (issue["state"], "pr" if "head" in issue else "issue")
            if qualifier == "label":
                return value in _labels_of(issue)
            return bool(qualifier) or value in f"{issue['title']} {issue['body']}".lower()

        terms = call.parameter("q").lower().replace('"', "").split()
        items = [issue for issue in self._issues.values() if all(holds(issue, term) for term in terms)]
        return {"total_count": len(items), "items": items}

    def _open(self, call: Call) -> Reply:
        number = max(map(int, self._issues), default=0) + 1
        fields = {name: call.body[name] for name in ("title", "body", "labels") if call.body.get(name)}
        self._issues[str(number)] = _described(Issue(number=number, author=OWNER_LOGIN, **fields))
        return json_reply(self._issues[str(number)], 201)

    def _change(self, call: Call, number: str) -> Json:
        issue = find(self._issues, number)
        if "labels" in call.body:
            self._label(call, "PUT", number)
        issue |= {name: str(call.body[name]) for name in ("title", "body", "state") if name in call.body}
        return issue

    def _label(self, call: Call, method: str, number: str) -> object:
        issue = find(self._issues, number)
        given = strings(call.body["labels"] if isinstance(call.body, dict) else call.body)
        kept = _labels_of(issue) if method == "POST" else []
        issue["labels"] = [{"name": name} for name in dict.fromkeys([*kept, *given])]
        return issue["labels"]

    def _pull(self, call: Call, number: str) -> object:
        diff = find(self._pulls, number).diff
        if not call.headers.get("Accept", "").endswith(("diff", "patch")):
            return self._issues[number]
        files = (f"diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n{diff[name]}\n" for name in diff)
        return Reply(body="".join(files).encode(), headers={"Content-Type": "text/plain; charset=utf-8"})

    def _files(self, call: Call, number: str) -> list[Json]:
        diff = find(self._pulls, number).diff
        return [{"filename": name, "status": "modified", "patch": patch} for name, patch in diff.items()]

    def _merge(self, call: Call, number: str) -> Json:
        find(self._pulls, number)
        self._issues[number] |= {"state": "closed", "merged": True}
        return {"merged": True, "message": "Pull Request successfully merged"}

    def _remarks_on(self, call: Call, kind: str, number: str, what: str) -> list[Json]:
        find(self._issues, number)
        return self._remarks.get((number, f"{kind}/{what}"), [])

    def _remark(self, call: Call, kind: str, number: str, what: str) -> Reply:
        find(self._issues, number)
        # A review's comments on single lines count as part of its text.
        texts = strings([call.body.get("body", ""), *(each["body"] for each in call.body.get("comments", ()))])
        remark = {"id": 1 + sum(map(len, self._remarks.values())), "user": {"login": OWNER_LOGIN}}
        if what == "reviews":
            if (event := call.body.get("event")) and event not in _VERDICTS:
                raise ApiError(422, f"event must be one of {', '.join(_VERDICTS)}")
            remark["state"] = _VERDICTS.get(str(event), "PENDING")
        elif not any(texts):
            raise ApiError(422, "body is missing")
        remark["body"] = "\n".join(texts)
        self._remarks.setdefault((number, f"{kind}/{what}"), []).append(remark)
        return json_reply(remark, 201)

    def _checks(self, call: Call, commit: str) -> Json:
        heads = {name: pull for key, pull in self._pulls.items() for name in self._issues[key]["head"].values()}
        outcome = find(heads, commit).ci
        runs = [{"name": "tests", "status": "completed", "conclusion": outcome}]
        return {"state": outcome, "statuses": [{"context": "tests", "state": outcome}], "check_runs": runs}


def _labels_of(issue: Json) -> list[str]:
    return [label["name"] for label in issue["labels"]]


def _described(issue: Issue) -> Json:
    described = issue.model_dump(include={"number", "title", "body"}) | {
        "state": "open",
        "user": {"login": issue.author},
        "labels": [{"name": name} for name in issue.labels],
        "html_url": f"https://github.com/{REPOSITORY}/{'pull' if issue.diff else 'issues'}/{issue.number}",
    }
    if not issue.diff:
        return described
    return described | {
        "pull_request": {"url": f"https://api.github.com{_BASE}/pulls/{issue.number}"},
        "head": {"ref": f"change-{issue.number}", "sha": hashlib.sha1(str(issue.number).encode()).hexdigest()},
        "base": {"ref": "main"},
        "requested_reviewers": [{"login": OWNER_LOGIN}],
        "merged": False,
        "mergeable": True,
        "mergeable_state": "clean" if issue.ci == "success" else "unstable",
    }
