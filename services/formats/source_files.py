"""What the client that lists an import's source and the gateway that reads it both know of its files."""

MAX_FILES = 200_000
TOOLING = (".git", ".venv", "venv", "node_modules", "__pycache__", "__MACOSX", ".trash", ".cache")
OF_TOOLS = "It holds a program's own files, or deleted ones."
OPENCLAW_SETTINGS = ("openclaw.json", "clawdbot.json", "moltbot.json")
MARKS_OF_A_WORKSPACE = ("SOUL.md", "IDENTITY.md", "USER.md", "AGENTS.md", "MEMORY.md", "memory")
# In a folder that is in step, the stamp of each hidden file. Programs keep rewriting those, and they hold no passages.
HIDDEN = "hidden"


def printable(name: object) -> str:
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")
