"""Reads those files afresh for each attempt. After a broken edit, the last good version stays in force."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints
from sqlalchemy.engine import Connection

from housekey.agent.setup.mcp_servers import parse_mcp_servers
from housekey.agent.setup.personas import USUAL, Persona, parse_persona
from housekey.agent.tables import personas
from housekey.common.database.engine import Database, Row, rows_of
from housekey.common.errors import FileError, NotFoundError, RefusedError
from housekey.common.files import read_edited_file
from housekey.common.home import FIRST_USER, Home
from housekey.common.validation import Section
from housekey.formats.yaml_files import YamlFile

MAX_PERSONAS = 100


class Folder(Section):
    """One of `folders.yaml`: the folders of this machine that a conversation may be given, by name."""

    path: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00\n]*$")]
    writable: bool = False
    # Nobody else writes to it, so it does not make a run `untrusted`.
    vouched: bool = False


def _folder(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class _Folders(Section):
    folders: Annotated[
        dict[str, Annotated[Folder, BeforeValidator(_folder)]], BeforeValidator(lambda value: value or {})
    ] = Field(default_factory=dict, max_length=100)


def parse_folders(text: str, file: str) -> dict[str, Folder]:
    return {name.strip().lower(): folder for name, folder in YamlFile(file, text).parse(_Folders).folders.items()}


def persona_files(home: Home) -> list[Path]:
    return sorted((home.path / "personas").glob("[!.]*.md", case_sensitive=False))


class Setup:
    """The files as they stood at one moment."""

    def __init__(self, home: Home, last_good: dict[str, tuple[str, Any]]) -> None:
        self._home, self._last_good = home, last_good
        self.problems: list[FileError] = []
        self.folders: dict[str, Folder] = self._read("folders.yaml", parse_folders) or {}
        self.mcp_servers, faults = self._read("mcp.json", parse_mcp_servers) or ({}, [])
        self.problems += faults
        self.personas: dict[str, Persona] = {}
        for path in persona_files(home)[:MAX_PERSONAS]:
            if persona := self._read(f"personas/{path.name}", parse_persona):
                self.personas[path.stem.lower()] = persona

    def persona(self, name: str) -> Persona:
        if name and name not in self.personas:
            raise self._missing("persona", name, f"personas/{name}.md", list(self.personas))
        return self.personas.get(name, Persona())

    def has_persona(self, name: str) -> bool:
        """A broken file counts, so that no run goes ahead without its limits."""
        return name in self.personas or any(each.file.lower() == f"personas/{name}.md" for each in self.problems)

    def persona_of(self, run: Row) -> Persona:
        if run.persona or run.kind == "exec":
            if (named := self.persona(run.persona)).is_own and run.in_group:
                raise RefusedError("A group chat is given none of the owner's own personas.")
            return named
        usual = self.persona(USUAL) if self.has_persona(USUAL) else Persona()
        # Its words are the owner's data. Its limits hold in any case.
        return replace(usual, instructions="", is_own=False) if run.no_memory or run.in_group else usual

    def paths_of(self, owner: str, names: list[str], may_write: bool = True) -> tuple[str, list[str]]:
        """The one that may be written to, if any, and the rest."""
        if names and owner != FIRST_USER:
            raise RefusedError("Only the operator may share this machine's folders.")
        if unknown := [name for name in names if name not in self.folders]:
            raise self._missing("folder", unknown[0], "folders.yaml", list(self.folders))
        writable = [name for name in names if may_write and self.folders[name].writable]
        if len(writable) > 1:
            raise RefusedError(f"A conversation may write to one folder, and not to both {' and '.join(writable[:2])}.")
        paths = {name: str(self._as_written(name)) for name in names}
        return paths.pop(writable[0]) if writable else "", list(paths.values())

    def path_of(self, folder: str) -> Path:
        return Path(os.path.realpath(self._as_written(folder)))

    def _as_written(self, folder: str) -> Path:
        with suppress(RuntimeError):  # a ~name that is nobody's
            return self._home.locate(self.folders[folder].path)
        return self._home.path / self.folders[folder].path

    def _missing(self, noun: str, name: str, file: str, known: list[str]) -> Exception:
        broken = next((each for each in self.problems if each.file.lower() == file), None)
        others = f"there are: {', '.join(known)}" if known else f"describe it in {file}, in the home"
        return broken or NotFoundError(f"There is no {noun} {name[:100]!r}; {others}.")

    def _read[T](self, file: str, parse: Callable[[str, str], T]) -> T | None:
        if not (path := self._home.path / file).exists():
            self._last_good.pop(file, None)
            return None
        try:
            if (text := read_edited_file(path, file)) != self._last_good.get(file, (None,))[0]:
                self._last_good[file] = text, parse(text, file)
        except FileError as error:
            self.problems.append(error)
        value: T | None = self._last_good.get(file, ("", None))[1]
        return value


class HomeFiles:
    def __init__(self, home: Home, database: Database) -> None:
        self._home, self._database = home, database
        self._last_good: dict[str, tuple[str, Any]] = {}

    async def read(self, owner: str) -> Setup:
        """With the owner's own personas."""

        def read(connection: Connection) -> Setup:
            setup = Setup(self._home, self._last_good)
            for row in connection.execute(rows_of(personas, owner)):
                if not setup.has_persona(row.name):
                    setup.personas[row.name] = replace(parse_persona(row.text, row.name), is_own=True)
            return setup

        return await self._database.read(read)
