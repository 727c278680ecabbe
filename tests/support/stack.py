"""A real Housekey in a temporary home, with an environment built from a list."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from housekey.cli.gateway import Gateway
from housekey.common.home import Home, cache_folder
from tests.support.at_rest import decrypted
from tests.support.quick_command import run_command

ROOT = Path(__file__).resolve().parents[2]
HOUSEKEY = [sys.executable, "-P", "-m", "housekey"]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def eventually(check, seconds=60, pause=0.1):
    """Returns the first true result. The limit only ends a test that would hang; it is no speed target."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if result := check():
            return result
        assert began < deadline, "it never happened"
        # A check that runs a command would otherwise take the cores from what it waits for.
        time.sleep(max(pause, min(time.monotonic() - began, 0.5)))


def processes_with(text):
    """The live processes whose command line holds the text."""
    found = set()
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if text.encode() in file.read_bytes():
                found.add(int(file.parent.name))
    return found


def harnesses_of(stack, runtime=""):
    def is_ours(pid):
        with suppress(OSError):
            return (runtime or stack.home.runtime.name) in Path(f"/proc/{pid}/mountinfo").read_text()

    return list(filter(is_ours, processes_with("housekey.agent.harness\0")))


def labels_of(stack, run_id):
    """As of the run's last request."""
    return stack.json("audit", "list", "--run", run_id, "--kind", "decision")[-1]["input"]["run"]["labels"]


def clean_environment(folder, docker_host=None):
    """Nothing in it leads to a key or a service of this machine."""
    return {
        "PATH": f"{folder / 'bin'}:{SYSTEM_PATH}",
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "XDG_CACHE_HOME": str(cache_folder().parent),
        "DOCKER_HOST": docker_host or f"unix://{folder}/no-engine.sock",
        "OLLAMA_HOST": "127.0.0.1:0",
    }


def as_toml(tables):
    return "".join(
        f"[{name}]\n" + "".join(f"{json.dumps(key)} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )


class Stack:
    def __init__(self, folder, programs, settings=None, docker=None, home_name="home"):
        self.folder, self.home = folder, Home(folder / home_name)
        self.home.path.mkdir(parents=True)
        (folder / "bin").mkdir()
        for name, program in programs.items():
            (folder / "bin" / name).symlink_to(program)
        self.environment = clean_environment(folder, docker and docker.host) | {"HOUSEKEY_HOME": str(self.home.path)}
        self.settings = {
            "approvals": {"hold_seconds": 0},
            "memory": {"embedding_model": "", "upkeep": False},
            "speech": {"model": ""},
            "packages": {"pip_indexes": [], "npm_indexes": []},
            "sandbox": {"backend": "bubblewrap", "warm_seconds": 0}
            | ({"base_image": docker.base_image} if docker else {}),
        }
        self.configure(settings or {})

    def configure(self, tables):
        for name, table in tables.items():
            self.settings[name] = self.settings.get(name, {}) | table
        self.write("housekey.toml", as_toml(self.settings))

    def write(self, name, content):
        file = self.home.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def spawn(self, *arguments, env=None, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        environment = self.environment | (env or {})
        return subprocess.Popen(
            [*HOUSEKEY, *map(str, arguments)], env=environment, cwd=self.folder, text=True, **options
        )

    def run(self, *arguments, stdin="", env=None):
        if env:  # some variables are read as Python starts
            with self.spawn(*arguments, env=env) as process:
                try:
                    (stdout, stderr), status = process.communicate(stdin), process.returncode
                finally:
                    process.kill()
        else:
            status, stdout, stderr = run_command(list(map(str, arguments)), self.environment, self.folder, stdin)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def ok(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def refuses(self, *arguments, **options):
        """Returns the one sentence that the command fails with."""
        done = self.run(*arguments, **options)
        assert done.returncode != 0, done.stdout
        assert done.stderr.splitlines()[-1].startswith("housekey: "), done.stderr
        return done.stderr.splitlines()[-1]

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))

    def shell(self, script, sandbox="bubblewrap", *options, **more):
        return self.ok("exec", "--sandbox", sandbox, *options, "--", "bash", "-c", script, **more)

    def pid(self, name):
        return next(part["pid"] for part in self.json("status")["services"] if part["name"] == name)

    def await_ready(self):
        eventually(lambda: all(part["ready"] for part in self.json("status")["services"]))

    @cached_property
    def gateway(self):
        """A gRPC client, which is quicker than a command."""
        return Gateway.of_home(self.home)

    def up(self):
        self.ok("up", "--detach")
        return self

    def down(self):
        if client := self.__dict__.pop("gateway", None):
            client.close()
        self.ok("down")

    def files(self):
        """Every file of the home and of its runtime folder, to be read as if it were not encrypted."""
        folders = [self.home.path, *filter(None, [self.home.find_runtime()])]
        paths = [Path(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names]
        return [decrypted(self.home, path) for path in paths if not path.is_symlink() and path.is_file()]
