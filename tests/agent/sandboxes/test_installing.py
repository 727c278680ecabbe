"""pip and npm install with no flags, for the conversation and for no other."""

import shutil

import pytest

from tests.support.model import call, shell
from tests.support.package_index import publish_to_npm, publish_wheel
from tests.support.stack import SYSTEM_PATH


def converse(stack, model, sandbox, install, use):
    """Returns what `use` prints in the next run, and in another conversation before and after it has installed."""
    model.use_in(stack, shell(install), "Installed.")
    first = stack.json("run", "--no-memory", "--sandbox", sandbox, "Install it.")
    assert "exit status" not in model.said("tool")[0]
    model.moves += [shell(use), shell("find .local .npm node_modules -type f -exec truncate -s 0 {} +"), "Spoilt."]
    stack.ok("run", "--conversation", first["conversation_id"], "--sandbox", sandbox, "Use it.")
    later = model.said("tool")[1]
    model.moves += [shell(use), shell(install), shell(use), "Used."]
    stack.ok("run", "--no-memory", "--sandbox", sandbox, "Use it.")
    return later, *model.said("tool")[::2]


def downloads(world, ending):
    return sum(request.path.endswith(ending) for request in world.requests)


def test_pip(stack, model, world, sandbox):
    publish_wheel(world, "tiny")

    later, before, after = converse(stack, model, sandbox, "pip install tiny", "tiny && python -m tiny")

    assert (later, after, downloads(world, ".whl")) == ("installed\n" * 2, "installed\n" * 2, 1)
    assert "command not found" in before


def test_npm(stack, model, world, sandbox):
    if sandbox == "bubblewrap" and not shutil.which("npm", path=SYSTEM_PATH):
        pytest.skip("needs npm in /usr")
    publish_to_npm(world, "tiny")
    publish_to_npm(world, "global")
    install = "npm install @scope/tiny && npm install -g @scope/global"
    use = """global-js && npx tiny-js && node -e 'require("@scope/tiny"); require("@scope/global")'"""

    later, before, after = converse(stack, model, sandbox, install, use)

    assert (later, after, downloads(world, ".tgz")) == ("installed\n" * 4, "installed\n" * 4, 2)
    assert "command not found" in before


def test_npx_runs_a_package_in_an_empty_workspace(stack, world, sandbox):
    if sandbox == "bubblewrap" and not shutil.which("npm", path=SYSTEM_PATH):
        pytest.skip("needs npm in /usr")
    publish_to_npm(world, "tiny")

    assert stack.shell("npx -y @scope/tiny", sandbox) == "installed\n"


def test_what_is_installed_replaces_ours_for_the_shell_and_never_for_the_harness(stack, model, world, sandbox):
    for each in ("pydantic", "mammoth", "python3"):
        publish_wheel(world, each, "99")
    upgrade = shell("pip install -qU pydantic mammoth 2>/dev/null; python3 -m mammoth")
    document = shell('python3 -c \'import docx; d = docx.Document(); d.add_paragraph("Hi"); d.save("a")\'')
    model.use_in(stack, document, upgrade, shell("pip install python3"), "Done.", call("read_file", path="a"), "Read.")

    run = stack.json("run", "--no-memory", "--sandbox", sandbox, "Upgrade.")
    stack.ok("run", "--conversation", run["conversation_id"], "--sandbox", sandbox, "Read.")

    assert model.said("tool")[1::2] == ["installed\n", "Hi"]


@pytest.mark.thorough
def test_exec_installs_too_also_into_an_environment_of_its_own(stack, world, sandbox):
    publish_wheel(world, "tiny")
    script = "pip3 install -q tiny; tiny; python3 -m venv own; own/bin/pip install -q tiny; own/bin/tiny"

    assert stack.shell(script, sandbox) == "installed\n" * 2
