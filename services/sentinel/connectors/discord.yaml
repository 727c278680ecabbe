name: discord
description: Discord's API, with the token of a bot of your own
hosts: [discord.com, cdn.discordapp.com, "*.discord.gg"]
# Its gateway takes the token in the first message.
credential: {env: DISCORD_TOKEN, places: [header:Authorization, message:d.token]}
check: {path: /api/v10/users/@me, headers: {Authorization: "Bot {token}", User-Agent: "DiscordBot (housekey, 1)"}, account: username}
setup: |
  Make an application at https://discord.com/developers/applications, copy its bot's token, and add the bot to a server.
  To read what does not mention the bot, switch on its Message Content intent.
skill: |
  Use curl -H "Authorization: Bot $DISCORD_TOKEN" -A "DiscordBot (housekey, 1)" https://discord.com/api/v10/PATH
  Read: users/@me/guilds, guilds/ID/channels, channels/ID/messages?limit=50.
  Send: POST channels/ID/messages with --json '{"content": TEXT}', up to 2,000 characters.
actions:
  # A webhook's token works by itself, and an invitation lets anyone in. Discord also takes a path with no version.
  - name: discord.credential
    match: ["* /api/**/webhooks", "* /api/webhooks|oauth2/**", "* /api/*/webhooks|oauth2/**"]
    risk: critical
    hand_off: true
  - {name: discord.delete, match: ["DELETE /api/**", "POST /api/**/bulk-delete|bulk-ban|prune"], risk: critical}
  - name: discord.access
    match:
      - "* /api/**/invites"
      - POST|PUT|PATCH /api/channels|guilds/*/permissions|roles|bans|members|recipients/**
      - POST|PUT|PATCH /api/*/channels|guilds/*/permissions|roles|bans|members|recipients/**
    risk: critical
  # Its messages can change what others see of the bot.
  - {name: discord.listen, match: GET /, host: "*.discord.gg", websocket: true, risk: write}
  - {name: discord.read, match: ["GET /api/v10/**", "GET /attachments/**"], risk: read}
  - name: discord.send
    match: POST /api/v10/channels/{channel}/messages
    risk: write
    targets: path:channel
    summary: Send a message to {targets} on Discord
  - name: discord.edit
    match: PATCH /api/v10/channels/{channel}/messages/*
    risk: write
    targets: path:channel
    summary: Change a message in {targets} on Discord
  - {name: discord.typing, match: "POST /api/v10/channels/{channel}/typing", risk: write, targets: path:channel}
  - {name: discord.answer, match: "POST /api/v10/interactions/{press}/*/callback", risk: write, targets: path:press}
