import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from housekey.agent.browser import process
from housekey.agent.sandboxes import host_browser, host_libraries
from housekey.common.errors import StateError
from tests.support.driver import ref, running_driver


@pytest.fixture(autouse=True)
def _has_chromium(programs):
    if missing := host_browser.what_is_missing():
        pytest.skip(missing)


def descendants(pid):
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, file.read_text().split()):
                yield child
                yield from descendants(child)


def kill(earlier, words):
    """The first process of this test's own browser whose command starts so."""
    own = (pid for pid in descendants(os.getpid()) if pid not in earlier)
    os.kill(next(pid for pid in own if words in Path(f"/proc/{pid}/cmdline").read_text()), signal.SIGKILL)


def test_it_browses_in_each_sandbox_and_leaves_nothing(tmp_path, sandbox, engine):
    settings = {"base_image": engine.base_image} if engine else {}

    with running_driver(tmp_path, sandbox, **settings) as driver:
        page = driver.show("<button onclick=\"this.after('Done')\">Go</button>")
        assert "> Done" in driver.do(click=ref(page, "Go"))

    assert not list(tmp_path.rglob("workspaces/*"))


def test_each_death_is_told(tmp_path):
    earlier = set(descendants(os.getpid()))
    with running_driver(tmp_path) as driver:
        driver.show("Hello")
        kill(earlier, "--remote-debugging-pipe")
        said = driver.attempt(look=1).text + driver.attempt(look=1).text + driver.show("Again")
        assert "was started again" in said
        assert "> Again" in said

        kill(earlier, "housekey.agent.browser.driver")
        with pytest.raises(StateError, match="The browser has stopped"):
            driver.do(look=1)


@pytest.mark.parametrize(
    ("output", "problem"),
    [
        ("b'\\xff' * 4", "too large"),
        ("(70004).to_bytes(4) + b'\\x12\\xf0\\xa2\\x04' + b'\\x10\\x01' * 35000", "too large"),
        ("b'\\0\\0\\0\\2\\xff\\xff'", "cannot be read"),
        ("bytes(4)", "cannot be read"),
        ("b'\\0\\0\\0\\x09a'", r"has stopped \(last words\)"),
    ],
)
def test_a_driver_that_was_taken_over_is_not_believed(tmp_path, monkeypatch, output, problem):
    code = f"import sys; sys.stdout.buffer.write({output}); sys.exit('last words')"
    monkeypatch.setattr(process, "driver_command", lambda backend, program: [backend.python, "-c", code])

    with running_driver(tmp_path) as driver, pytest.raises(StateError, match=problem):
        driver.run(driver.process.receive())


def test_its_sandbox_holds_nothing_of_a_run(tmp_path, monkeypatch):
    # A Python that is installed below /tmp shows there.
    files = "[each for each in os.listdir() if not sys.base_prefix.startswith(os.path.abspath(each) + '/')]"
    code = f"import os, sys; sys.exit(str([{files}, os.path.exists('/workspace'), sorted(os.environ)]))"
    monkeypatch.setattr(process, "driver_command", lambda backend, program: [backend.python, "-c", code])

    with running_driver(tmp_path) as driver, pytest.raises(StateError) as raised:
        driver.run(driver.process.receive())

    assert "[[], False, ['HOME', 'LANG', 'PATH', 'PYTHONPATH']]" in str(raised.value)


def test_a_missing_chromium_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(host_browser, "CHROMIUM_PATHS", ())

    with pytest.raises(StateError, match="Chromium is missing; install it with"), running_driver(tmp_path):
        pass


@pytest.mark.thorough
def test_playwright_is_fetched_on_first_use(tmp_path, monkeypatch):
    """This fetches from the package index, as the installs do."""
    monkeypatch.setattr(host_browser, "find_spec", lambda name: None)
    monkeypatch.setattr(host_libraries, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("housekey.agent.sandboxes.bubblewrap.library_paths", list)

    with running_driver(tmp_path) as driver:
        assert "> Hello" in driver.show("Hello")
        assert driver.progress == ["Fetching Playwright for the browser, once"]


def test_a_failed_fetch_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(host_browser, "find_spec", lambda name: None)
    monkeypatch.setattr(host_libraries, "cache_folder", lambda: tmp_path)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    with pytest.raises(StateError, match=r"Playwright could not be fetched \(.*No matching distribution"):
        asyncio.run(host_browser.prepare(lambda text: asyncio.sleep(0)))

    assert not list(tmp_path.glob("programs/*"))


def test_the_agent_service_does_not_load_playwright():
    code = "import sys, housekey.agent.service, housekey.agent.browser.process; print('playwright' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
