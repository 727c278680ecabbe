"""Spaces to test with."""

import base64
import json
import re

from housekey.agent.skills.built_in import INSTRUCTIONS
from housekey.client import Client
from housekey.v1 import spaces_pb2 as pb
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from tests.support.model import shell, use_tool

# The skill's own example, so that the tests show it to work.
SCHEMA, PAGE = re.findall(r"(?s)```(?:sql|html)\n(.*?)```", INSTRUCTIONS["spaces"])
TRACKER = {"index.html": PAGE, "migrations/001.sql": SCHEMA}
ADD_RUN = "INSERT INTO runs (day, km) VALUES ('2030-01-01', 5)"
SLOW = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def as_bytes(files):
    return {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}


def publish(gateway, name="runs", files=TRACKER, **more):
    listed = [pb.SpaceFile(path=path, content=content) for path, content in as_bytes(files).items()]
    return gateway.spaces.PublishSpace(pb.PublishSpaceRequest(name=name, files=listed, **more)).space


def rows(gateway, sql, name="runs"):
    request = pb.QuerySpaceRequest(space=name, statements=[pb.SpaceStatement(sql=sql)])
    return json.loads(gateway.spaces.QuerySpace(request).results)[0]["rows"]


def writing(files):
    """The model's move that writes them into the folder `app`."""
    return shell(
        "mkdir -p app/migrations; "
        + "; ".join(
            f"echo {base64.b64encode(content).decode()} | base64 -d > app/{path}"
            for path, content in as_bytes(files).items()
        )
    )


def building(files=TRACKER, name="runs"):
    return [writing(files), use_tool("publish_space", name=name, folder="app")]


def new_user(stack, name):
    stack.gateway.users.CreateUser(CreateUserRequest(id=name))
    token = stack.gateway.tokens.CreateToken(CreateTokenRequest(name="tests", scopes=["all"], user=name))
    return Client.of_home(stack.home, token.secret)
