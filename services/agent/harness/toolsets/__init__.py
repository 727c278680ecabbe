"""Tools that load on demand. The first line of a module's docstring is all that the prompt's start says of it."""

from types import ModuleType

from housekey.agent.harness.toolsets import (
    accounts,
    agents,
    browser,
    files,
    goals,
    history,
    memory,
    routines,
    skills,
    spaces,
)

TOOLSETS: dict[str, ModuleType] = {
    "routines": routines,
    "goals": goals,
    "accounts": accounts,
    "agents": agents,
    "browser": browser,
    "files": files,
    "history": history,
    "memory": memory,
    "skills": skills,
    "spaces": spaces,
}
