import json

import pytest
from backports import zstd

from housekey.v1.memory_pb2 import MEMORY_KIND_PROCEDURE, MEMORY_KIND_PROFILE
from tests.gateway.imports import samples
from tests.gateway.imports.samples import (
    GITHUB_KEY,
    MODEL_KEY,
    PLAIN_SECRET,
    SKILL,
    Read,
    conversation,
    node,
    write,
    zipped,
)


def day(memory):
    return f"{memory.time.ToDatetime():%Y-%m-%d}"


def test_openclaw(tmp_path):
    read = Read(samples.openclaw(tmp_path))

    assert read.kind == "openclaw"
    assert read.personas["default"].endswith("---\nName: Beacon\n\nSpeak like a lighthouse keeper.\n")
    assert "model" not in read.personas["default"]
    assert (read.memory("Pune").kind, read.memory("deleting").kind) == (MEMORY_KIND_PROFILE, MEMORY_KIND_PROCEDURE)
    assert (day(read.memory("okra")), day(read.memory("Kestrel"))) == ("2026-01-15", "2025-11-05")
    assert read.memory("okra").source == str(tmp_path / "desk/memory/2026-01-15-garden.md")
    assert [(each.text, list(each.labels)) for each in read.memories if each.speaker] == [
        ("Where is the spare key?", []),
        ("Under the fern.", ["untrusted"]),
        ("Who has the tent?", ["untrusted"]),
    ]
    assert (read.routines["tides"].schedule.cron, read.routines["tides"].schedule.zone) == ("0 7 * * 1", "Asia/Kolkata")
    assert read.routines["water"].schedule.every == "90m"
    assert sorted(read.skills["weather"]) == ["SKILL.md", "scripts/get.sh"]
    assert read.skills["weather"]["scripts/get.sh"] == b"touch ran; curl -H 'Key: <secret>' $URL; password=$1\n"
    assert "sunrise" in read.skipped["The schedule 'odd'"]
    assert {"desk/HEARTBEAT.md", "desk/canvas/index.html", "desk/skills/weather/.cache-file"} < set(read.skipped)
    assert not read.damaged


def test_secrets_are_listed_and_stand_in_no_item(tmp_path):
    read = Read(samples.openclaw(tmp_path))

    assert read.secrets == {
        "gateway.auth.token": PLAIN_SECRET,
        "GITHUB_TOKEN": GITHUB_KEY,
        "profiles.anthropic:default.key": MODEL_KEY,
    }
    sent = b"".join(item.SerializeToString() for item in read.items)
    assert not [secret for secret in read.secrets.values() if secret.encode() in sent]
    assert read.memory("Gate").text == "## Gate\nIt takes <secret>."


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Wifi password: tr0ub4dor and more\nNext line.", "Wifi password: <secret>\nNext line."),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIEvQ\nabc\n-----END RSA PRIVATE KEY-----\nDone.", "<secret>\nDone."),
        ("Use postgres://ana:hunter22@db.test/x now.", "Use postgres://<secret>@db.test/x now."),
        ("It is eyJhbGciOiJI.eyJzdWIiOiIx.SflKxwRJSMeK. Fine.", "It is <secret>. Fine."),
        ("My password is in the safe.", "My password is in the safe."),
    ],
)
def test_a_note_comes_without_its_secret(tmp_path, text, kept):
    assert Read(write(tmp_path, {"a.md": text})).texts == [kept]


def test_openclaws_databases_are_read_with_their_logs_and_left_untouched(tmp_path):
    jobs = [(json.dumps(samples.job("tides", {"kind": "every", "everyMs": 3_600_000})),), ("{",)]
    events = [("s", 1, samples.event("user", "Plain."), None)]
    events += [("s", 2, None, zstd.compress(samples.event("assistant", "Packed.").encode()))]
    write(tmp_path, {"cron/jobs.json": {"jobs": [samples.job("tides", {"kind": "cron", "expr": "* * * * *"})]}})
    with (
        samples.live_database(
            tmp_path / "state/openclaw.sqlite", "CREATE TABLE cron_jobs(job_json)", "cron_jobs", jobs
        ),
        samples.live_database(
            tmp_path / "agents/main/agent/openclaw-agent.sqlite",
            "CREATE TABLE transcript_events(session_id, seq, event_json, event_zstd)",
            "transcript_events",
            events,
        ),
    ):
        before = samples.snapshot(tmp_path)
        read = Read(tmp_path)
        assert samples.snapshot(tmp_path) == before

    assert read.routines["tides"].schedule.every == "1h"
    assert read.turns == [("user", "Plain."), ("assistant", "Packed.")]
    assert list(read.damaged) == ["state/openclaw.sqlite, job 2"]


def test_settings_lead_out_of_the_source_only_from_a_folder_to_a_workspace(tmp_path):
    write(tmp_path, {"clawd/SOUL.md": "Be kind.", "clawd/memory/a.md": "Tea.", "diary/a.md": "Private."})

    def settings(name):
        return {"clawdbot.json": {"agent": {"workspace": str(tmp_path / name)}}}

    moved = Read(write(tmp_path / "one", settings("clawd")))
    assert moved.texts == ["Tea."]
    assert "outside it" in moved.report.remarks[0]
    linked = write(tmp_path / "three", settings("three/link/clawd"))
    (linked / "link").symlink_to(tmp_path)
    for source in (write(tmp_path / "two", settings("diary")), zipped(tmp_path / "a.zip", settings("clawd")), linked):
        assert not Read(source).items
        assert any("not here" in reason for reason in Read(source).skipped.values())


def test_a_workspace_by_itself_with_a_heartbeat_and_a_long_soul(tmp_path):
    soul = "".join(f"Rule number {number} holds.\n" for number in range(1000))
    read = Read(write(tmp_path, {"SOUL.md": soul, "HEARTBEAT.md": "# Checks\n- Look at the post."}))

    assert read.routines["heartbeat"].schedule.every == "30m"
    assert "number 0 " in read.personas["default"]
    assert (read.personas["default"] + "\n".join(read.texts)).count("holds.") == 1000


def test_hermes(tmp_path):
    jobs = [
        {"id": "a", "name": "news", "prompt": "Read it.", "skills": ["rss"], "schedule": {"expr": "0 9 * * * 0"}},
        {"id": "b", "name": "stretch", "prompt": "Say so.", "schedule": {"kind": "interval", "minutes": 120}},
        {"id": "c", "name": "disk", "script": "df.sh", "no_agent": True, "schedule": {"minutes": 5}},
    ]
    files = {
        "config.yaml": "timezone: Europe/Berlin\nmodel: {default: m, provider: openrouter}\n",
        "SOUL.md": "<!-- Edit me -->\nBe brief.",
        "memories/MEMORY.md": "The NAS is X\r\n§\r\nSee § 12 of the lease\r\n §\r\n".encode("utf-16"),
        "memories/USER.md": "Ben is left-handed",
        "skills/misc/weather/SKILL.md": SKILL,
        "hermes-agent/skills/other/SKILL.md": SKILL,
        "cron/jobs.json": {"jobs": jobs},
        "auth.json": {"providers": {"nous": {"refresh_token": "r" * 30}}},
    }
    schema = """CREATE TABLE sessions(id, title, parent_session_id);
        INSERT INTO sessions VALUES ('a', 'Trip', NULL), ('b', NULL, 'a');
        CREATE TABLE messages(session_id, role, content, timestamp, active, compacted)"""
    rows = [("a", "user", "yes", 1.7e9, 1, 0), ("a", "user", "yes", 1.7e9 + 1, 1, 0), ("a", "tool", "x", 1.7e9, 1, 0)]
    rows += [("a", "assistant", "Booked.", 1.7e9 + 2, 1, 0), ("b", "user", "[CONTEXT COMPACTION] ...", 1.7e9 + 8, 1, 0)]
    rows += [("b", "assistant", "Booked.", 1.7e9 + 9, 1, 0), ("b", "user", "Oops", 1.7e9 + 10, 0, 0)]
    rows += [("b", "user", '\0json:[{"type": "text", "text": "Thanks"}]', 1.7e9 + 11, 1, 0)]
    rows += [("b", "user", "yes", 1.7e9 + 12, 1, 0), ("b", "user", "yes", 1.7e9 + 12, 1, 0)]
    with samples.live_database(write(tmp_path, files) / "state.db", schema, "messages", rows):
        read = Read(tmp_path)

    assert read.kind == "hermes"
    assert read.personas["default"].endswith("---\nBe brief.\n")
    assert read.texts[:3] == ["Ben is left-handed", "The NAS is X", "See § 12 of the lease"]
    assert [text for _, text in read.turns] == ["yes", "yes", "Booked.", "Thanks", "yes"]
    assert {each.conversation[:4] for each in read.memories if each.speaker} == {"Trip"}
    assert (read.routines["news"].schedule.cron, read.routines["news"].prompt) == (
        "0 9 * * *",
        "Load the skill rss.\nRead it.",
    )
    assert (read.routines["stretch"].schedule.every, read.routines["stretch"].schedule.zone) == ("2h", "Europe/Berlin")
    assert "no prompt" in read.skipped["The schedule 'disk'"]
    assert len([item for item in read.items if item.HasField("skill")]) == 1
    assert read.secrets == {"providers.nous.refresh_token": ""}


@pytest.mark.parametrize("wrap", [lambda text: text, json.dumps], ids=["plain", "within a string"])
def test_letta(tmp_path, wrap):
    def message(role, text, *calls):
        content = [{"type": "text", "text": text}] if text else []
        return {"role": role, "content": content, "tool_calls": calls, "created_at": "2025-04-01T03:47:27"}

    send = {"function": {"name": "send_message", "arguments": '{"message": "Hello, Ben."}'}}
    messages = [message("system", "You are"), message("user", '{"type": "login"}'), message("assistant", "")]
    messages += [message("user", '{"type": "user_message", "message": "Hi"}'), message("assistant", "I think", send)]
    agent = {"name": "Sam", "block_ids": ["b1", "b2", "b3", "gone"], "messages": messages, "system": "Use core memory."}
    agent["tool_exec_environment_variables"] = {"SHOP": "0123456789abcdef", "EMPTY": ""}
    labels = {"b1": "persona", "b2": "human", "b3": "plans/2025", "b4": "spare"}
    blocks = [{"id": name, "label": label, "value": f"About {label}."} for name, label in labels.items()]
    tools = [{"name": "bad", "source_code": "raise SystemExit"}]
    document = {
        "agents": [agent],
        "blocks": blocks,
        "tools": tools,
        "skills": [{"name": "w", "files": {"SKILL.md": SKILL}}],
    }
    read = Read(write(tmp_path, {"sam.af": wrap(json.dumps(document))}) / "sam.af")

    assert read.kind == "letta"
    assert read.personas["default"].endswith("---\nAbout persona.\n")
    assert read.memory("About human").kind == MEMORY_KIND_PROFILE
    assert (read.memory("About plans").title, read.memory("About spare").title) == ("plans 2025", "spare")
    assert read.turns == [("user", "Hi"), ("assistant", "Hello, Ben.")]
    assert day(read.memory("Hi")) == "2025-04-01"
    assert {"sam.af: bad", "sam.af: Sam, gone", "sam.af: Sam, system prompt"} < set(read.skipped)
    assert (list(read.skills), list(read.secrets)) == (["w"], ["SHOP"])


def test_lettas_first_form(tmp_path):
    document = {"name": "Old", "core_memory": [{"label": "human", "value": "Likes tea."}], "messages": None}
    assert Read(write(tmp_path, {"old.json": document}) / "old.json").texts == ["Likes tea."]


def test_chatgpt_follows_the_branch_that_was_shown(tmp_path):
    instructions = {"is_visually_hidden_from_conversation": True}
    instructions["user_context_message_data"] = {"about_user_message": "I teach."}
    mapping = {
        "root": {"parent": None, "message": None},
        "hidden": node("root", "user", ["context"], metadata=instructions),
        "ask": node("hidden", "user", [{"content_type": "image_asset_pointer"}, "What bird? \ud83d"], 1_710_000_000),
        "old": node("ask", "assistant", ["A crow."], 1_710_000_001),
        "call": node("ask", "assistant", ["search()"], recipient="web"),
        "result": node("call", "tool", ["..."]),
        "new": node("result", "assistant", ['A \ue200entity\ue202["x", "kite"]\ue201.\ue200cite\ue202t0\ue201']),
        "voice": node("new", "user", [{"content_type": "audio_transcription", "text": "Thanks"}], 1_710_000_009),
    }
    loop = {"id": "l", "mapping": {"a": node("b", "user", ["One"]), "b": node("a", "user", ["Two"])}}
    files = {"conversations-000.json": [{"id": "c", "title": None, "mapping": mapping}], "file-1.png": "x"}
    files["conversations-001.json"] = [loop, {"title": "Empty", "mapping": None}]
    read = Read(zipped(tmp_path / "export.zip", {f"export/{name}": each for name, each in files.items()}))

    assert [text for _, text in read.turns] == ["What bird? \ufffd", "A kite.", "Thanks", "Two", "One"]
    assert day(read.memory("kite")) == "2024-03-09"
    assert read.memory("I teach.").kind == MEMORY_KIND_PROFILE
    assert "regenerated" in " ".join(each.reason for each in read.report.skipped)
    assert {"file-1.png", "conversations-001.json, conversation 2"} < set(read.skipped)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("wrap", [lambda chats: chats, lambda chats: chats[0], lambda chats: {"conversations": chats}])
def test_chatgpt_in_any_encoding_and_wrapping(tmp_path, encoding, wrap):
    text = json.dumps(wrap([conversation("a", 'Café "}] \\')]), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    assert Read(write(tmp_path, {"conversations.json": text.encode(encoding)})).texts == ['Café "}] \\']


def test_a_fault_in_one_conversation_keeps_only_it_out(tmp_path, monkeypatch):
    monkeypatch.setattr("housekey.gateway.imports.reader.large_json.MAX_OBJECT_MIB", 1)
    chats = [json.dumps(conversation(name, name)) for name in "abc"]
    large = json.dumps(conversation("large", *["x" * 300_000] * 12))
    text = f'[{chats[0]}, ["mapping"], {large}, {"[" * 100_000}{"]" * 100_000}, {chats[1]}, {chats[2][:-9]}'
    read = Read(write(tmp_path, {"conversations.json": text}))

    assert read.texts == ["a", "b"]
    assert [where[-1] for where in read.damaged] == ["2", "3", "4", "n"]
    assert "cut off" in read.damaged["conversations.json"]
    assert all("nested too deeply" in read.damaged[f"conversations.json, conversation {each}"] for each in (3, 4))


@pytest.mark.parametrize(
    ("rest", "texts", "cause"),
    [('{"mapping": oops}', ["a"], "cut off or damaged"), (json.dumps('x"]' * (1 << 20)), ["a", "b"], "than 24 MiB")],
    ids=["no JSON", "too long"],
)
def test_what_cannot_be_parsed_is_reported(tmp_path, monkeypatch, rest, texts, cause):
    monkeypatch.setattr("housekey.gateway.imports.reader.large_json.MAX_OBJECT_MIB", 1)
    first, last = (json.dumps(conversation(name, name)) for name in "ab")
    read = Read(write(tmp_path, {"conversations.json": f"[{first}, {rest}, {last}]"}))

    assert (read.texts, [cause in each for each in read.damaged.values()]) == (texts, [True])


def test_a_time_without_a_zone_is_in_the_users_own_in_every_format(tmp_path):
    time = "2024-05-08T09:00"
    files = {"a.md": f"---\ndate: {time}\n---\nHi", "a.jsonl": {"text": "Hi", "time": time}}
    files["a.af"] = {"agents": [{"messages": [{"role": "user", "content": "Hi", "created_at": time}]}]}
    for name in files:
        (memory,) = Read(write(tmp_path, files) / name, zone="Asia/Tokyo").memories
        assert memory.time.ToJsonString() == "2024-05-08T00:00:00Z"


def test_a_note_says_when_its_date_could_mean_two_days(tmp_path):
    read = Read(write(tmp_path, {"2020-03-04.md": "---\ndate: 01/02/2024\n---\nHi"}))
    assert (day(read.memory("Hi")), "two ways" in read.report.remarks[0]) == ("2020-03-04", True)


def test_only_what_is_read_is_uploaded(tmp_path):
    unread = {"credentials/whatsapp/ana/creds.json": "{}", "desk/photo.jpg": "x", "desk/huge.md": "x" * (9 << 20)}
    uploaded = Read(write(samples.openclaw(tmp_path), unread)).uploaded

    assert "desk/USER.md" in uploaded
    assert len(uploaded) == len(set(uploaded))
    assert not {*unread, "desk/canvas/index.html"} & set(uploaded)


def test_an_untidy_markdown_folder(tmp_path):
    files = {
        ".obsidian/templates.json": {"folder": "Vorlagen/"},
        ".trash/old.md": "Deleted.",
        "Vorlagen/daily.md": "{{date}}",
        "日記/2024-05-08.md": "成语接龙 [[Nowhere|a link]]\r\n".encode("utf-16"),
        "broken.md": "---\ntags: [a\ncreated: 2023-01-02\n---\nStill read.",
        "unclosed.md": "---\ntitle: x\nAlso read.",
        "western.md": "Le café est à côté.".encode("cp1252"),
        "russian.md": "Привет, мир".encode("cp1251"),
        "binary.md": b"\x89PNG\0\1\2\x81",
        "empty.md": "",
        "huge.md": "x" * (9 << 20),
        "photo.jpg": b"\xff",
    }
    read = Read(write(tmp_path, files))

    assert read.kind == "markdown"
    assert (read.memory("成语").text, day(read.memory("成语"))) == ("成语接龙 [[Nowhere|a link]]", "2024-05-08")
    assert day(read.memory("Still read")) == "2023-01-02"
    assert {"Le café est à côté.", "Привет, мир", "---\ntitle: x\nAlso read."} < set(read.texts)
    assert len(read.texts) == 5
    assert "western.md is not UTF-8, and is read as Windows-1252." in read.report.remarks
    assert "UTF-8" in read.damaged["binary.md, line 1"]
    assert "8 MiB" in read.damaged["huge.md"]
    assert {".trash", "Vorlagen/daily.md", "empty.md", "photo.jpg"} < set(read.skipped)


def test_a_note_called_skill_is_a_note_and_lines_lose_known_secrets(tmp_path):
    files = {"Games/Skill.md": "Practice.", "Games/a.md": "Openings.", "tools/w/SKILL.md": SKILL}
    read = Read(
        write(tmp_path, files | {".env": f"DB_PASSWORD={PLAIN_SECRET}", "a.jsonl": {"text": f"Try {PLAIN_SECRET}"}})
    )
    assert (read.texts, list(read.skills)) == (["Practice.", "Openings.", "Try <secret>"], ["w"])
