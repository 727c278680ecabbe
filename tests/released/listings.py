"""What a user can see of their things, read through the command line. The maker and the test ask in the same way."""

import copy
import json

from tests.support.world import API

# A name, so that the stored address does not depend on a port.
MODEL_HOST = "model.test"
SEND = f'curl -s {API}/messages -H "Authorization: Bearer $ACME_TOKEN" -d'
# Each listing's command, and the fields that an upgrade must keep.
LISTINGS = {
    "memories": ("memory list --all", "id text kind scope use origin state labels source time superseded_by"),
    "runs": ("runs list", "id conversation_id kind state prompt result create_time"),
    "routines": ("routines list", "id name state cron at on zone missed prompt remind goal grants"),
    "grants": ("grants list", "action targets account scope scope_id expire_time"),
    "marks": ("targets list", "target kind"),
    "goals": ("goals list --all", "id title purpose state tasks progress"),
    "skills": ("skills list", "name description state"),
    "personas": ("personas list", "id is_own"),
    "connections": ("connections list", "id connector account env hosts problem"),
    "models": ("model list", "role api base_url name"),
    "hooks": ("hooks list", "name kind path"),
    "approvals": ("approvals list --all", "id state run_id action targets preview"),
    "effects": ("effects list", "id run_id action targets state status"),
    "spending": ("cost", "day model calls input_tokens output_tokens dollars"),
    "audit": ("audit list", "sequence create_time kind hash erased event run_id action targets verdict"),
}
_MESSAGES = ("text", "tool_call", "tool_result")


def lead_to_stand_ins(stack, world, model):
    """By variables, so that housekey.toml holds nothing of this machine."""
    addresses = {"api.acme.test:443": world.address, f"{MODEL_HOST}:80": model.address}
    stack.environment["HOUSEKEY_NETWORK__CONNECT_TO"] = json.dumps(addresses)
    stack.environment["HOUSEKEY_NETWORK__CA_FILES"] = json.dumps([str(world.ca_file)])


def as_user(stack, token):
    user = copy.copy(stack)
    user.environment = stack.environment | {"HOUSEKEY_TOKEN": token}
    return user


def read_listing(user, name):
    command, fields = LISTINGS[name]
    rows = [_only(fields.split(), row) for row in user.json(*command.split())]
    if name == "runs":
        for run in rows:
            events = user.json("runs", "show", run["id"])["events"]
            run["messages"] = [message for event in events if (message := _only(_MESSAGES, event))]
    return rows


def _only(fields, row):
    return {field: row[field] for field in fields if field in row}
