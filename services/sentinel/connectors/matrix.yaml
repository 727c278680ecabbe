name: matrix
description: A Matrix homeserver, with an account's access token
credential: {env: MATRIX_TOKEN}
check: {path: /_matrix/client/v3/account/whoami, account: user_id}
setup: |
  Name the homeserver with --host: the host that clients use, such as matrix-client.matrix.org. It must speak HTTPS.
  Get an access token by logging in. To talk to your agent in Matrix, add a chat app instead.
skill: |
  Use curl -H "Authorization: Bearer $MATRIX_TOKEN" under /_matrix/client/v3 on its host. It cannot decrypt.
  Read: GET /joined_rooms; GET /rooms/ROOM/messages?dir=b&limit=50.
  Send: PUT /rooms/ROOM/send/m.room.message/NEW_ID with --json '{"msgtype": "m.text", "body": TEXT}'.
actions:
  # The homeserver passes these on to other servers, such as the one in a user's id.
  - name: matrix.relay
    match:
      - POST /_matrix/client/v3/keys/query
      - GET /_matrix/client/v3/profile|directory/**
      - GET /_matrix/client/v1/rooms/*/hierarchy|timestamp_to_event/**
      - GET /_matrix/client/v1/media/download|thumbnail/**
    risk: read
  - name: matrix.read
    match:
      - GET /_matrix/client/v3/account/whoami
      - GET /_matrix/client/v3/sync|joined_rooms
      - GET /_matrix/client/v1|v3/rooms/**
    risk: read
  - name: matrix.credential
    match:
      - "* /_matrix/client/*/login|logout|refresh|register|account|devices|delete_devices|room_keys/**"
      - "* /_matrix/client/*/user/*/openid/**"
      - "* /_synapse/**"
    risk: critical
    hand_off: true
  - name: matrix.delete
    match: ["DELETE /**", "* /_matrix/client/*/rooms/*/redact/**", "* /_matrix/client/*/rooms/*/send/m.room.redaction/**"]
    risk: critical
  # A pusher sends what arrives to any address.
  - name: matrix.access
    match: ["POST|PUT /_matrix/client/*/rooms/*/invite|kick|ban|unban|upgrade|state/**", "POST /_matrix/client/*/pushers/**"]
    risk: critical
  - name: matrix.send
    match: PUT /_matrix/client/v3/rooms/{room}/send/*/*
    risk: write
    targets: path:room
    summary: Send a message to {targets} on Matrix
  - {name: matrix.typing, match: "PUT /_matrix/client/v3/rooms/{room}/typing/*", risk: write, targets: path:room}
  - {name: matrix.join, match: "POST /_matrix/client/v3/rooms/{room}/join|leave", risk: write, targets: path:room}
  - {name: matrix.upload, match: "POST /_matrix/media/v3/{step}", risk: write, targets: path:step}
  # To replace an account's signing keys takes its password, so a token can only set the first ones.
  - name: matrix.keys
    match: ["POST /_matrix/client/v3/keys/{step}/**", "PUT /_matrix/client/v3/sendToDevice/{step}/*"]
    risk: write
    targets: path:step
    summary: Exchange encryption keys on Matrix
