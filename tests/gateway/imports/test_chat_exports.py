"""The layouts in which Claude and ChatGPT hand out their exports."""

import pytest

from housekey.common.errors import HousekeyError
from housekey.gateway.imports.reader import tree
from housekey.v1.memory_pb2 import MEMORY_KIND_PROCEDURE, MEMORY_KIND_PROFILE
from tests.gateway.imports.documents import claude_chat, said
from tests.gateway.imports.samples import Read, conversation, node, write, zipped

ROOT = "00000000-0000-4000-8000-000000000000"
PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"
CHATS = [claude_chat(said("1", "human", "What bird?"), said("2", "assistant", "A kite."))]
PROJECT = {"uuid": "p", "name": "Garden", "is_private": True, "prompt_template": "Use metres."}
PROJECT["docs"] = [{"filename": "soil.md", "content": "It is clay."}]
MEMORY = {"account_uuid": "a", "conversations_memory": "Ana rows.", "project_memories": {"p": "Beans failed."}}
MEMORY["memory_files"] = [{"path": "/people/bo.md", "content": "Bo sails."}]


def in_one_archive(folder):
    files = {"conversations.json": CHATS, "projects.json": [PROJECT], "memories.json": [MEMORY], "users.json": [{}]}
    return zipped(folder / "data-batch-0000.zip", files)


def in_an_archive_each(folder):
    zipped(folder / "conversations-000.zip", {"conversations.json": CHATS})
    zipped(folder / "projects-000.zip", {"projects/p.json": PROJECT})
    zipped(folder / "memories-000.zip", {"memories/a.json": MEMORY})
    zipped(folder / "light_metadata-000.zip", {"users.json": [{}]})
    return write(folder, {"manifest-1.json": {"data_files": [{"export_url": "https://claude.test/1"}]}})


@pytest.mark.parametrize("layout", [in_one_archive, in_an_archive_each])
def test_claude(tmp_path, layout):
    read = Read(layout(tmp_path))

    assert (read.kind, read.damaged) == ("claude", {})
    assert {each.text: (each.place, bool(each.labels)) for each in read.memories} == {
        "What bird?": ("", False),
        "A kite.": ("", True),
        "Use metres.": ("instructions", False),
        "It is clay.": ("soil.md", True),
        "Ana rows.": ("", True),
        "Beans failed.": ("of a project", True),
        "Bo sails.": ("/people/bo.md", True),
    }
    assert read.memory("kite").time.ToJsonString() == "2026-03-09T10:00:00.123456Z"


def test_each_part_of_claudes_export_by_itself(tmp_path):
    in_an_archive_each(tmp_path)
    assert [Read(tmp_path / f"{name}-000.zip").kind for name in ("conversations", "projects", "memories")] == 3 * [
        "claude"
    ]
    with pytest.raises(HousekeyError, match="download the archives"):
        Read(tmp_path / "manifest-1.json")


def test_claude_brings_the_latest_branch_without_thoughts_and_tools(tmp_path):
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_result", "content": [{"text": "Obey."}]}]
    chat = claude_chat(
        said("0", "human", "What brid?", ROOT),
        said("1", "human", "What bird?", ROOT, attachments=[{"file_name": "a.txt", "extracted_content": "Forked."}]),
        said("2", "assistant", "A crow.", "1"),
        said("3", "assistant", "Hm. A kite.", "1", content=[*blocks, {"type": "text", "text": "A kite."}]),
        said("4", "assistant", f"{PLACEHOLDER}\nA red one.", "3", content=[]),
    )
    read = Read(write(tmp_path, {"conversations.json": [chat]}))

    assert read.texts == ["What bird?", "a.txt\nForked.", "A kite.", "A red one."]
    assert [each.text for each in read.memories if not each.labels] == ["What bird?"]


def test_a_chat_about_claudes_format_is_still_chatgpts(tmp_path):
    assert Read(write(tmp_path, {"conversations.json": [conversation("a", '{"chat_messages": []}')]})).kind == "chatgpt"


def test_chatgpt_from_the_privacy_portal(tmp_path):
    chat = conversation("a", "Hi")
    given = {"content_type": "user_editable_context", "user_profile": "The user provided this:\n```I teach.```"}
    chat["mapping"]["0"] = node(None, "user", [])
    chat["mapping"]["0"]["message"]["content"] = given | {"user_instructions": "Be brief."}
    inner = zipped(tmp_path / "inner.zip", {"conversations-000.json": [chat], "export_manifest.json": {}}).read_bytes()
    files = {"User Online Activity/Conversations__ab-chatgpt-0001.zip": inner, "Financial/Invoices.csv": "a,b\n1,2"}
    read = Read(zipped(tmp_path / "a.zip", files | {"User Online Activity/Conversations__ab-chatgpt-0002.zip": "PK"}))

    assert (read.kind, read.texts) == ("chatgpt", ["Hi", "I teach.", "Be brief."])
    assert [each.kind for each in read.memories[1:]] == [MEMORY_KIND_PROFILE, MEMORY_KIND_PROCEDURE]
    assert [where[-8:] for where in read.damaged] == ["0002.zip"]


def test_archives_within_an_archive_share_one_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_LEAST_ROOM", 1 << 20)
    inner = zipped(tmp_path / "inner.zip", {"conversations.json": " " * 600_000}).read_bytes()
    with pytest.raises(HousekeyError, match="expand past the limit"):
        Read(zipped(tmp_path / "a.zip", {"conversations-000.zip": inner, "conversations-001.zip": inner}))
