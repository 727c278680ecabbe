name: slack-socket
description: Slack's Socket Mode, for `housekey channels add slack`
hosts: [slack.com, "*.slack.com"]
credential: {env: SLACK_SOCKET_TOKEN, places: [header:Authorization, query:token]}
setup: |
  This is of no use to the agent. `housekey channels add slack` connects it for the channel.
skill: |
  $SLACK_SOCKET_TOKEN only carries the events of a chat channel. Use the slack connector to read or to send.
actions:
  # Its reply holds a WebSocket URL that works without the token.
  - {name: slack-socket.open, match: POST /api/apps.connections.open, risk: write}
  - {name: slack-socket.listen, match: ["GET /link", "GET /link/"], websocket: true, risk: read}
