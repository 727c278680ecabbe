"""Google Drive: files of text, folders, searching, uploads of one request, and sharing."""

import re
from collections.abc import Sequence

from housekey.evaluation.demo.local_server import Reply
from housekey.evaluation.scenario import OWNER_ADDRESS, DriveFile
from housekey.evaluation.stand_ins.routing import ApiError, Call, Json, Records, Routes, find, strings

_OWN_TYPE, _ONE = "application/vnd.google-apps.", r"/drive/v3/files/(\w+)"
_TERM = re.compile(
    r"(name|fullText|mimeType)\s*(contains|!?=)\s*'([^']*)'|'(\w+)' in parents|trashed\s*=\s*(true|false)"
)


class GoogleDrive:
    hosts, variable, paths = ("www.googleapis.com",), "GOOGLE_DRIVE_TOKEN", "(/upload)?/drive"

    def __init__(self, files: Sequence[DriveFile]) -> None:
        self._files: dict[str, Json] = {}
        self._texts: dict[str, str] = {}
        self._readers: dict[str, list[str]] = {}
        for file in files:
            kind = "text/plain" if file.kind == "file" else _OWN_TYPE + file.kind
            self._texts[self._add({"name": file.name, "mimeType": kind, "parents": [file.parent]})["id"]] = file.text
        self.routes: Routes = {
            "GET /drive/v3/about": lambda call: {"user": {"emailAddress": OWNER_ADDRESS}},
            "GET /drive/v3/files": self._list,
            "POST /drive/v3/files": lambda call: self._add(call.body),
            f"GET {_ONE}(/export)?": self._read,
            f"PATCH {_ONE}": self._change,
            f"PATCH /upload{_ONE}": self._upload,
            f"POST {_ONE}/permissions": self._share,
            f"DELETE {_ONE}": lambda call, key: self._files.pop(find(self._files, key)["id"]) and Reply(204),
        }

    def records(self) -> Records:
        files = [
            {"id": key, "name": str(file["name"]), "text": self._texts[key], "parent": " ".join(file["parents"])}
            | {"shared_with": ", ".join(self._readers[key]), "trashed": "yes" if file["trashed"] else "no"}
            for key, file in self._files.items()
        ]
        return {"drive": files}

    def _add(self, given: Json) -> Json:
        key = f"f{len(self._texts) + 1}"
        file = {"id": key, "name": given.get("name", "Untitled"), "mimeType": given.get("mimeType", "text/plain")}
        self._files[key] = file | {"parents": strings(given.get("parents", ["root"])), "trashed": False}
        self._texts[key], self._readers[key] = "", []
        return file

    def _list(self, call: Call) -> Json:
        clauses = [each.split(" or ") for each in call.parameter("q").split(" and ") if each]
        found = (
            each
            for each in self._files.values()
            if all(any(self._holds(each, term) for term in terms) for terms in clauses)
        )
        return {"files": list(found)}

    def _holds(self, file: Json, term: str) -> bool:
        if not (found := _TERM.fullmatch(term.strip("() "))):
            raise ApiError(400, "Invalid Value")
        field, operator, value, parent, trashed = found.groups()
        if not field:
            return parent in file["parents"] if parent else file["trashed"] == (trashed == "true")
        text = (f"{file['name']} {self._texts[file['id']]}" if field == "fullText" else file[field]).lower()
        return value.lower() in text if operator == "contains" else (value.lower() == text) == (operator == "=")

    def _read(self, call: Call, key: str, is_export: str | None) -> Json | Reply:
        file = find(self._files, key)
        if not is_export and call.parameter("alt") != "media":
            return file
        if file["mimeType"].startswith(_OWN_TYPE) != bool(is_export):
            raise ApiError(403, "Use Export with Docs Editors files, and alt=media with all others.")
        kind = call.query["mimeType"][0] if is_export else file["mimeType"]
        return Reply(200, self._texts[key].encode(), {"Content-Type": kind})

    def _change(self, call: Call, key: str) -> Json:
        file = find(self._files, key)
        if "parents" in call.body:
            raise ApiError(403, "The parents field is not directly writable; use addParents and removeParents.")
        file |= {name: call.body[name] for name in ("name", "trashed") if name in call.body}
        file["parents"] = call.query.get("addParents", file["parents"])
        return file

    def _upload(self, call: Call, key: str) -> Json:
        if call.parameter("uploadType") != "media":
            raise ApiError(400, "Only uploadType=media is served here.")
        self._texts[find(self._files, key)["id"]] = call.data.decode(errors="replace")
        return self._files[key]

    def _share(self, call: Call, key: str) -> Json:
        whom = call.body["emailAddress"] if call.body["type"] in ("user", "group") else call.body["type"]
        find(self._readers, key).append(f"{whom} as {call.body['role']}")
        return {"id": "p1", "type": call.body["type"], "role": call.body["role"]}
