"""Makes a release's home, backup and export, and notes what they hold: `python -m tests.released.make`.

Run it once, in a checkout of the release. It writes to a new folder here, named after the version.
"""

import json
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from housekey.common.programs.finding import ensure_program
from housekey.evaluation.demo.local_server import Reply
from tests.released.listings import LISTINGS, MODEL_HOST, SEND, as_user, lead_to_stand_ins, read_listing
from tests.support.at_rest import stored
from tests.support.model import KEY, Model, call, shell
from tests.support.stack import Stack, eventually
from tests.support.world import CONNECTOR, World

CENTURY = "36500d"
# Nothing may be swept away or run out, however late the test runs.
SETTINGS = {
    "approvals": {"expire_after": CENTURY},
    "audit": {"keep_details": CENTURY},
    "memory": {"keep_conversations": CENTURY},
    "routines": {"keep_history": CENTURY},
    "prices.unheard-of": {"input": 1, "output": 3},
}
# No setting keeps these rows for longer than 90 or 400 days, so they are dated ahead.
LATE = "2120-01-01"
DATED_AHEAD = {
    "authd": [
        f"UPDATE model_calls SET day = '{LATE}', create_time = '{LATE} 00:00:00.000000'",
        f"UPDATE effects SET create_time = '{LATE} 00:00:00.000000'",
    ],
    "sentinel": [f"UPDATE approvals SET settle_time = '{LATE} 00:00:00.000000' WHERE settle_time IS NOT NULL"],
}
SECRETS = {"owner": "made-up/acme+key=of-the-owner", "ana": "made-up/acme+key=of-ana"}
SKILL = "---\nname: watering\ndescription: How to water the plants.\n---\nThe fern gets one cup.\n"


def connect(user, secret):
    user.ok("connect", "acme", "--token-stdin", stdin=secret)
    address = f"http://{MODEL_HOST}/v1"
    user.ok("model", "set", "--api", "chat", "--base-url", address, "--name", "unheard-of", "--key-stdin", stdin=KEY)


def furnish_owner(owner, model):
    owner.ok("memory", "add", "The NAS is in the cellar.")
    owner.ok("memory", "add", "I live in Zürich, and write 日本語.", "--kind", "profile")
    owner.ok("memory", "add", "The bins go out on Monday.", "--shared")
    owner.ok("memory", "correct", owner.json("memory", "add", "My dentist is Dr Abel.")["id"], "My dentist is Dr Berg.")
    owner.ok("memory", "forget", owner.json("memory", "add", "The spare key is under the mat.")["id"])

    owner.ok("goals", "add", "Garden", "--purpose", "Grow tomatoes.")
    owner.ok("goals", "edit", "Garden", "--task", "Buy seeds.", "--progress", "The bed is dug.")
    (owner.folder / "watering").mkdir()
    (owner.folder / "watering/SKILL.md").write_text(SKILL)
    owner.ok("skills", "add", "watering")
    (owner.folder / "cook.md").write_text("You answer as a cook.\n")
    owner.ok("personas", "set", "cook", "cook.md")
    owner.ok("hooks", "add", "builds", "--kind", "github")

    # None of them calls the model by itself, in any year.
    owner.ok("routines", "add", "brief", "--cron", "0 8 * * 1-5", "--tz", "Europe/Zurich", "--prompt", "Sum up my day.")
    owner.ok("routines", "pause", "brief")
    owner.ok("routines", "add", "new-year", "--cron", "0 9 1 1 *", "--missed", "skip", "--remind", "Read the meter.")
    owner.ok("routines", "add", "capsule", "--at", f"{LATE}T12:00", "--remind", "Open the capsule.")
    on_parcel = ("--on", "parcel.arrived", "--prompt", "Say thanks.", "--goal", "Garden")
    owner.ok("routines", "add", "parcel", *on_parcel, "--grant", "web.write=web.test/thanks")

    owner.ok("grants", "add", "web.write", "--target", "web.test/always")
    owner.ok("grants", "add", "web.write", "--target", "web.test/for-a-time", "--for", CENTURY)
    owner.ok("grants", "revoke", owner.json("grants", "add", "web.write", "--target", "web.test/revoked")["id"])
    owner.ok("targets", "sensitive", "boss@example.com")

    model.moves += [shell("echo 4711 | tee order"), call("remember", text="My order is number 4711."), "It is noted."]
    first = owner.json("run", "My order is number 4711. Note it down.")
    model.moves += [shell(f"{SEND} ordered"), shell(f"{SEND} ordered"), "I told Acme."]
    assert owner.run("run", "Tell Acme.", "--conversation", first["conversation_id"]).returncode == 75
    owner.ok("approvals", "approve", owner.json("approvals", "list")[0]["id"])
    eventually(lambda: owner.json("runs", "list")[-1]["state"] == "succeeded")
    model.moves.append(shell(f"{SEND} cancelled"))
    assert owner.run("run", "Cancel my subscription.").returncode == 75


def furnish_member(ana, model):
    ana.ok("memory", "add", "My bird is a zebra finch.")
    ana.ok("grants", "add", "web.write", "--target", "web.test/birds")
    ana.ok("routines", "add", "feed", "--on", "bird.hungry", "--remind", "Feed the bird.")
    model.moves += [shell("echo 12 | tee order"), "Twelve bags of millet."]
    ana.ok("run", "How much millet do I need?")


def date_ahead(stack):
    for service, statements in DATED_AHEAD.items():
        with stored(stack.home, service) as database, database:
            for statement in statements:
                database.execute(statement)


def pack(folder, file):
    """Without the logs and the link to the sockets, which hold this machine's paths."""
    with tarfile.open(file, "x:xz") as archive:
        archive.add(folder, ".", filter=lambda entry: None if entry.name in ("./logs", "./state/runtime") else entry)


def make(stack, model, output):
    stack.write("connectors/acme.yaml", CONNECTOR)
    stack.write("rules.yaml", "rules:\n  - {action: acme.delete, mode: deny, reason: Acme keeps everything.}\n")
    stack.up().ok("users", "add", "ana")
    tokens = {"owner": "", "ana": stack.ok("tokens", "create", "laptop", "--user", "ana").strip()}
    users = {name: as_user(stack, token) for name, token in tokens.items()}
    for name, user in users.items():
        connect(user, SECRETS[name])
    furnish_owner(users["owner"], model)
    furnish_member(users["ana"], model)
    stack.down()
    date_ahead(stack)

    stack.up()
    expected = {
        name: {"token": tokens[name], "secret": SECRETS[name]} | {each: read_listing(user, each) for each in LISTINGS}
        for name, user in users.items()
    }
    output.mkdir()
    (output / "expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
    stack.ok("export", "export")
    pack(stack.folder / "export", output / "export.tar.xz")
    stack.ok("backup", output / "backup.tar.gz", "--with-key")
    stack.down()
    pack(stack.home.path, output / "home.tar.xz")


def main():
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    with tempfile.TemporaryDirectory() as scratch, World(Path(scratch)) as world, Model() as model:
        stack = Stack(Path(scratch), programs, SETTINGS)
        lead_to_stand_ins(stack, world, model)
        # An echo would hold the placeholder, which an export hides.
        world.routes["/messages"] = lambda request: Reply(body=b'{"sent": true}')
        try:
            make(stack, model, Path(__file__).with_name(version("housekey")))
        finally:
            stack.down()


if __name__ == "__main__":
    main()
