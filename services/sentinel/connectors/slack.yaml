name: slack
description: Slack's Web API, with the token of an app of your own
hosts: [slack.com, files.slack.com]
# Slack also reads a token from a parameter, so someone else's is looked for there.
credential:
  env: SLACK_TOKEN
  places: [header:Authorization, query:token]
  rejected_when: {error: invalid_auth|token_revoked|token_expired|account_inactive}
check: {method: POST, path: /api/auth.test, account: user}
setup: |
  Create an app at https://api.slack.com/apps. Under OAuth & Permissions, add these user token scopes to read:
  channels:read channels:history groups:read groups:history im:read im:history users:read search:read files:read
  To act as well, add: chat:write reactions:write im:write files:write
  Install the app to your workspace, which may need an admin's consent, and copy the token that starts with xoxp-.
  Leave token rotation off: with it, a token lasts 12 hours.
skill: |
  Use curl -H "Authorization: Bearer $SLACK_TOKEN" https://slack.com/api/METHOD and check "ok" in each reply.
  Read: conversations.list, conversations.history?channel=ID, conversations.replies?channel=ID&ts=TS,
  search.messages?query=TEXT, users.info?user=ID.
  Send: chat.postMessage with --json '{"channel": ID, "text": TEXT}', and "thread_ts" for a reply. Name channels by id.
  For a person, get the channel's id from conversations.open?users=USER_ID.
  Send a file: files.getUploadURLExternal?filename=NAME&length=BYTES, then POST it to the upload_url with
  --data-binary @FILE and the same header, then files.completeUploadExternal with --json '{"files": [{"id": file_id}],
  "channel_id": ID}'.
# Any method can be called with GET, so reads are listed by name.
actions:
  - name: slack.read
    match:
      - GET|POST /api/conversations.list|conversations.history|conversations.replies|conversations.info
      - GET|POST /api/conversations.members|search.messages|search.files|search.all|files.info|files.list
      - GET|POST /api/users.list|users.info|users.conversations|users.lookupByEmail|users.getPresence|users.profile.get
      - GET|POST /api/auth.test|team.info|bots.info|emoji.list|dnd.info|usergroups.list|usergroups.users.list
      - GET|POST /api/reactions.get|reactions.list|pins.list|bookmarks.list|reminders.list|reminders.info
      - GET|POST /api/chat.getPermalink|chat.scheduledMessages.list
      - GET /files-pri/**
      - GET /files-tmb/**
    risk: read
  - name: slack.credential
    # Among them are those that return a WebSocket URL, which works without the token.
    match: "* /api/oauth.*|openid.*|tooling.*|auth.revoke|apps.*|rtm.*"
    risk: critical
    hand_off: true
  - {name: slack.security, match: "* /api/admin.*", risk: critical, hand_off: true}
  - {name: slack.delete, match: "* /api/*.delete*", risk: critical}
  - name: slack.access
    match:
      - "* /api/*.*invite*|*.kick|files.sharedPublicURL|usergroups.users.update"
      - "* /api/*.access.*|*.permissions.*|team.externalTeams.disconnect"
    risk: critical
  - name: slack.send
    match: "* /api/chat.postMessage|chat.postEphemeral|chat.meMessage|chat.scheduleMessage|chat.startStream"
    risk: write
    targets: param:channel
    summary: Send {param:text} to {targets} on Slack
  - name: slack.send
    match: "* /api/files.completeUploadExternal|files.upload|files.remote.share"
    risk: write
    targets: [param:channel_id, param:channels]
    summary: Share a file with {targets} on Slack
  - name: slack.edit
    match: "* /api/chat.update"
    risk: write
    targets: param:channel
    summary: Change a message in {targets} to {param:text}
  - name: slack.react
    match: "* /api/reactions.add|reactions.remove"
    risk: write
    targets: param:channel
    summary: Add or remove the reaction {param:name} in {targets}
  # The others see a conversation only once it has a message.
  - {name: slack.open, match: "* /api/conversations.open", risk: draft}
  # Nobody sees a file until it is shared. But an address for uploading may be from a stranger's workspace.
  - {name: slack.upload, match: "* /api/files.getUploadURLExternal", risk: draft}
  - {name: slack.upload, match: &upload POST|PUT /upload/v1/*, host: files.slack.com, when: {draft:author: agent}, risk: draft}
  - {name: slack.upload, match: *upload, host: files.slack.com, risk: critical, summary: "Upload a file, to a workspace that cannot be checked"}
  - {name: slack.mark, match: "* /api/conversations.mark", risk: draft}
