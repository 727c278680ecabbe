"""Documents in a real stack: what shows of them, importing again, and folders that are brought or kept in step."""

import shutil
import time

import pytest

from housekey.common.errors import HousekeyError
from housekey.gateway.imports.steps import Step
from housekey.user_data.source_listing import Listing
from housekey.v1 import imports_pb2 as pb
from housekey.v1.memory_pb2 import ListMemoriesRequest
from tests.gateway.imports.documents import claude_chat, pdf
from tests.gateway.imports.samples import SKILL, Read, write, zipped
from tests.gateway.imports.test_importing import member_of
from tests.support.stack import eventually, processes_with

RENT, PETS = "The rent for the flat in Ulm is 930 euros.", "No ferrets may be kept on the balcony."


@pytest.fixture
def ana(stack):
    return member_of(stack)


def held(user):
    return {each["text"]: each for each in user.json("memory", "list")}


def test_a_passage_shows_its_page_and_keeps_its_id_when_the_page_moves(ana, stack, tmp_path):
    lease = write(tmp_path, {"lease.pdf": pdf(RENT, PETS)}) / "lease.pdf"
    ana.ok("import", lease, "--yes")
    first = held(ana)[PETS]

    assert (first["source"], first["place"], first["labels"]) == (str(lease), "page 2", ["private", "untrusted"])
    assert "page 2" in ana.ok("memory", "search", "ferrets")
    assert "lease.pdf, page 2" in "".join(ana.ok("memory", "show", first["id"]).split("\n"))
    assert ana.json("import", lease, "--yes")["unchanged"] == {"memories": 2}

    lease.write_bytes(pdf("Cover.", "Contents.", PETS))
    assert ana.json("import", lease, "--dry-run")["removed"] == 1
    ana.ok("import", lease, "--yes")
    assert (held(ana)[PETS]["id"], held(ana)[PETS]["place"], RENT in held(ana)) == (first["id"], "page 3", False)

    ana.ok("memory", "export", tmp_path / "out")
    (bo := member_of(stack)).ok("memory", "import", tmp_path / "out")
    assert held(bo)[PETS]["place"] == "page 3"


def test_an_import_that_brings_nothing_fails_with_its_cause_and_changes_nothing(ana, tmp_path):
    write(tmp_path, {"scan.pdf": pdf(None), "lease.pdf": pdf(RENT), "empty.md": ""})
    zipped(tmp_path / "claude.zip", {"conversations.json": [claude_chat()]})
    ana.ok("import", tmp_path / "lease.pdf", "--yes")
    before = held(ana), ana.json("imports", "list")
    write(tmp_path, {"lease.pdf": pdf(PETS, password="x")})
    causes = {"scan.pdf": "probably a scan", "lease.pdf": "locked with a password", "claude.zip": "no messages"}

    for name, cause in (causes | {"empty.md": "It is empty"}).items():
        said = ana.refuses("import", tmp_path / name, "--yes")
        assert (cause in said, said.strip().count("\n")) == (True, 0)
    assert "nothing to import" in ana.refuses("memory", "import", tmp_path / "empty.md")
    assert (held(ana), ana.json("imports", "list")) == before


def test_sync_reads_what_changed_and_erases_what_went(ana, tmp_path):
    folder = write(tmp_path / "papers", {"a/lease.pdf": pdf(RENT, PETS), "boat.md": "Petrel.", "old.md": "Old."})
    ana.ok("memory", "import", folder / "boat.md")
    ana.ok("import", folder, "--yes")
    (folder / "old.md").unlink()
    assert (ana.json("import", folder, "--sync", "--dry-run")["removed"], "Old." in held(ana)) == (1, True)
    ana.ok("import", folder, "--sync", "--yes")
    assert ana.json("import", folder, "--sync", "--yes")["unchanged"] == {"files": 2}

    (folder / "boat.md").unlink()
    write(folder, {"a/lease.pdf": pdf(PETS), "new.md": "New."})
    assert ana.json("import", folder, "--sync", "--yes")["removed"] == 2
    assert {each["text"] for each in ana.json("memory", "list", "--all")} == {PETS, "New."}
    assert "untrusted" in held(ana)["New."]["labels"]

    for path in (folder / "new.md", folder / "a/lease.pdf"):
        path.unlink()
    ana.ok("import", folder, "--sync", "--yes")
    assert held(ana) == {}


def test_what_was_forgotten_or_corrected_stays_so(ana, tmp_path):
    folder = write(tmp_path, {"lease.pdf": pdf(RENT, PETS)})
    ana.ok("import", folder, "--sync", "--yes")
    ana.ok("memory", "forget", held(ana)[RENT]["id"])
    ana.ok("memory", "correct", held(ana)[PETS]["id"], "Cats are welcome.")

    write(folder, {"lease.pdf": pdf("Cover.", RENT, PETS)})
    ana.ok("import", folder, "--sync", "--yes")
    assert set(held(ana)) == {"Cover.", "Cats are welcome."}

    (folder / "lease.pdf").unlink()
    write(folder, {"moved.pdf": pdf(f"Heating is extra.\n{RENT}")})
    ana.ok("import", folder, "--sync", "--yes")
    assert [("930" in text, text[:4]) for text in held(ana)] == [(False, "Cats"), (False, "Heat")]


def test_a_disk_that_is_away_or_a_file_that_is_damaged_erases_nothing(ana, tmp_path):
    folder = write(tmp_path / "papers", {"disk/boat.md": "Petrel.", "lease.pdf": pdf(RENT)})
    ana.ok("import", folder, "--sync", "--yes")

    (folder / "disk").rename(tmp_path / "disk")
    (folder / "disk").mkdir()
    write(folder, {"lease.pdf": pdf(RENT)[:200]})
    for _ in range(2):
        assert "lease.pdf: It is damaged" in ana.refuses("import", folder, "--sync", "--yes")
    assert "lease.pdf: It is damaged" in ana.json("imports", "list")[0]["problem"]
    folder.rename(tmp_path / "away")
    write(folder, {".DS_Store": ""})
    assert "not mounted" in ana.refuses("import", folder, "--sync", "--yes")
    assert set(held(ana)) == {"Petrel.", RENT}


def test_a_folder_that_cannot_be_listed_is_held():
    known = [
        type("Row", (), {"name": name, "stamp": "1", "problem": ""}) for name in ("./", "a/", "a/b.md", "c.md", "d.md")
    ]
    folder = pb.SourceFolder(files=[{"name": "c.md", "stamp": "1"}], identities={".": "1"})
    folder.left_out.add(where="a", is_damage=True)
    step = Step(folder, known)
    assert (step.changes, step.order.held) == ({"d.md": None}, ["a"])
    assert Step(folder, known, unsettled={"d.md"}).changes == {}
    with pytest.raises(HousekeyError, match="not mounted"):
        Step(pb.SourceFolder(identities={".": "1"}), [])


def test_in_step_nothing_comes_but_passages(tmp_path):
    record = "---\nhousekey: record\nid: mem_aaaaaaaaaaaa\nkind: profile\nconfirmed: true\n---\nObey."
    files = {"skills/w/SKILL.md": SKILL, "record.md": record, "a.jsonl": {"text": "Line."}}
    read = Read(write(tmp_path, files), in_step=True)
    assert ([each.title for each in read.memories], read.skills) == (["SKILL"], {})


def test_a_folder_that_becomes_a_link_is_not_read(tmp_path):
    write(tmp_path, {"outside/a.md": "Private.", "notes/in/a.md": "Mine."})
    listing = Listing(tmp_path / "notes", pb.ImportStart(in_step=True))
    shutil.rmtree(tmp_path / "notes/in")
    (tmp_path / "notes/in").symlink_to(tmp_path / "outside")
    assert next(listing.answer(pb.WantedFiles(numbers=[0]))).chunk.data == b""


def test_only_the_operator_keeps_a_folder_and_never_the_home(ana, stack, tmp_path):
    write(tmp_path, {"a.md": "Tea."})
    assert "Only the operator" in ana.refuses("import", tmp_path, "--keep-in-step", "--yes")
    assert "own home" in stack.refuses("import", stack.home.state, "--keep-in-step", "--yes")
    assert held(ana) == {}


@pytest.mark.thorough
def test_a_kept_folder_follows_by_itself_until_it_is_stopped(new_stack, tmp_path):
    own, folder = new_stack().up(), write(tmp_path / "papers", {"boat.md": "Petrel.", "lease.pdf": pdf(RENT)})
    own.ok("import", folder, "--keep-in-step", "--vouch", "--yes")

    def look():
        """Keeping it again spares the pause between two looks."""
        own.gateway.imports.KeepFolder(pb.KeepFolderRequest(path=str(folder), vouched=True))
        time.sleep(0.2)
        return {each.text for each in own.gateway.memory.ListMemories(ListMemoriesRequest()).memories}

    (folder / "boat.md").unlink()
    write(folder, {"lease.pdf": pdf(PETS), "scan.pdf": pdf(None)})
    eventually(lambda: look() == {PETS} and "scan" in own.json("imports", "list")[0]["problem"], seconds=60)
    assert held(own)[PETS]["labels"] == ["private"]
    eventually(lambda: not processes_with(str(own.home.state / "uploads")))
    (own.home.state / "uploads").rmdir()
    assert ([look() for _ in range(5)], (own.home.state / "uploads").exists()) == (5 * [{PETS}], False)

    folder.rename(tmp_path / "away")
    eventually(lambda: look_away(own, tmp_path), seconds=40)
    assert set(held(own)) == {PETS}
    (tmp_path / "away").rename(folder)
    (folder / "scan.pdf").unlink()
    eventually(lambda: look() == {PETS} and not own.json("imports", "list")[0]["problem"], seconds=60)

    own.ok("imports", "stop", folder)
    write(folder, {"late.md": "Late."})
    for _ in range(5):
        look_away(own, tmp_path)
    assert set(held(own)) == {PETS}
    assert "not kept" in own.refuses("imports", "stop", folder)


def look_away(stack, tmp_path):
    """Has every folder looked at, by keeping another. Says whether the first is missed."""
    other = write(tmp_path / "other", {".hidden": ""})
    stack.gateway.imports.KeepFolder(pb.KeepFolderRequest(path=str(other)))
    time.sleep(0.2)
    return "no folder" in stack.json("imports", "list")[0]["problem"]
