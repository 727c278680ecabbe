import gzip
import io
import json
import os
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from housekey.common.errors import HousekeyError
from housekey.gateway.imports.reader import large_json, spool, tree
from housekey.user_data.source_listing import Listing
from housekey.v1.imports_pb2 import ImportStart, WantedFiles
from tests.gateway.imports.samples import SKILL, Read, write, zipped


def test_no_link_is_followed(tmp_path):
    write(tmp_path, {"outside/a.md": "Private.", "notes/b.md": "Mine.", "notes/skills/w/SKILL.md": SKILL})
    for name, target in {"file.md": "outside/a.md", "folder": "outside", "skills/w/x.md": "outside/a.md"}.items():
        (tmp_path / "notes" / name).symlink_to(tmp_path / target)
    (tmp_path / "notes/dangling.md").symlink_to("nothing")
    (tmp_path / "notes/loop.md").symlink_to("loop.md")
    os.mkfifo(tmp_path / "notes/pipe.md")
    read = Read(tmp_path / "notes")

    assert (read.texts, list(read.skills["w"])) == (["Mine."], ["SKILL.md"])
    assert all("out of the source" in read.skipped[name] for name in ("file.md", "folder", "skills/w/x.md"))
    assert {"dangling.md", "loop.md", "pipe.md"} < set(read.skipped)


def test_a_file_that_becomes_a_link_is_not_read(tmp_path):
    write(tmp_path, {"outside.md": "Private.", "notes/a.md": "Mine."})
    listing = Listing(tmp_path / "notes", ImportStart())
    (tmp_path / "notes/a.md").unlink()
    (tmp_path / "notes/a.md").symlink_to(tmp_path / "outside.md")
    chunk = next(listing.answer(WantedFiles(numbers=[0]))).chunk
    assert (chunk.data, "symbolic" in chunk.error) == (b"", True)


def test_a_database_that_changes_while_it_is_sent_is_sent_again(tmp_path):
    listing = Listing(write(tmp_path, {"a.db": "old", "a.db-wal": "log"}), ImportStart())
    requests = listing.answer(WantedFiles(numbers=[0, 1], is_database=True))
    assert next(requests).chunk.data == b"old"
    os.utime(write(tmp_path, {"a.db": "new"}) / "a.db", (1, 1))
    (tmp_path / "a.db-wal").unlink()
    *_, database, log, end = requests
    assert (database.chunk.data, log.chunk.data, log.chunk.error, end.files_sent) == (b"new", b"", "", True)


@pytest.mark.parametrize(("limit", "value", "cause"), [("MAX_BYTES", 5, "in all"), ("_SPARED_BYTES", 1 << 60, "room")])
def test_an_upload_has_limits(tmp_path, monkeypatch, limit, value, cause):
    monkeypatch.setattr(spool, limit, value)
    with pytest.raises(spool.UploadError, match=cause):
        Read(write(tmp_path, {"a.md": "One.", "b.md": "Two."}))


def test_an_archive_writes_nothing_and_gives_only_ordinary_files(tmp_path):
    archive = zipped(tmp_path / "a.zip", {"../up.md": "Up.", "/root.md": "Root.", "v\\win.md": "Windows."})
    with zipfile.ZipFile(archive, "a") as opened:
        link = zipfile.ZipInfo("v/link.md")
        link.external_attr = 0o120777 << 16
        opened.writestr(link, "target")
        opened.writestr("v/packed.md", "Packed.", zipfile.ZIP_BZIP2)
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as opened:
        for name, kind in {"../up.md": tarfile.REGTYPE, "./v/a.md": tarfile.REGTYPE, "v/b.md": tarfile.SYMTYPE}.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, "../up.md", 4 * (kind == tarfile.REGTYPE)
            opened.addfile(member, io.BytesIO(b"Tar."))
    from_zip, from_tar = Read(archive), Read(tmp_path / "a.tgz")

    assert (from_zip.texts, set(from_zip.skipped)) == (
        ["Windows."],
        {"../up.md", "/root.md", "v/link.md", "v/packed.md"},
    )
    assert (from_tar.texts, set(from_tar.skipped)) == (["Tar."], {"../up.md", "v/b.md"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tgz", "a.zip"]


def test_an_archive_cannot_expand_without_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_LEAST_ROOM", 1 << 20)
    write(tmp_path, {"a.tgz": gzip.compress(bytes(8 << 20))})
    for bomb in (zipped(tmp_path / "a.zip", {"a.md": " " * (8 << 20)}), tmp_path / "a.tgz"):
        with pytest.raises(HousekeyError, match="expand past the limit"):
            Read(bomb)


def test_what_is_no_source_is_refused_with_the_cause(tmp_path):
    whole = zipped(tmp_path / "a.zip", {"a.md": "Text."}).read_bytes()
    write(tmp_path, {"cut.zip": whole[:-30], "a.png": "PNG", "openclaw.json": "{}"})
    causes = {
        "cut.zip": "cut off",
        "a.png": "nothing that Housekey can",
        "openclaw.json": "only a part",
        "x": "There is no",
    }
    for name, cause in causes.items():
        with pytest.raises(HousekeyError, match=cause):
            Read(tmp_path / name)


_VALUES = st.recursive(
    st.text('ab"\\[]{},é😀'), lambda inner: st.lists(inner) | st.dictionaries(st.text('{"'), inner), max_leaves=6
)


@given(st.lists(st.dictionaries(st.text("a]"), _VALUES), max_size=4), st.integers(4, 40))
def test_objects_are_found_wherever_the_chunks_end(objects, size):
    stream = io.StringIO(json.dumps(objects, ensure_ascii=False))
    assert list(large_json.objects_in(lambda count: stream.read(min(count, size)), "a", "chats")) == objects
