name: telegram
description: Telegram's Bot API
hosts: [api.telegram.org]
credential: {env: TELEGRAM_TOKEN, places: [path]}
check: {path: "/bot{token}/getMe", account: result.username}
setup: |
  In Telegram, send /newbot to @BotFather and copy the token. Then write to your bot, since it cannot start a chat.
  A bot sees only what is sent to it, not your own chats.
skill: |
  Use curl https://api.telegram.org/bot$TELEGRAM_TOKEN/METHOD
  Read: getUpdates gives recent messages and their chat ids. Passing offset discards the older ones.
  Send: sendMessage with --json '{"chat_id": ID, "text": TEXT}', up to 4,096 characters.
  A file: sendDocument with -F chat_id=ID -F document=@FILE
# Any method can be called with GET, in any letter case, so reads are listed by name.
actions:
  - name: telegram.credential
    # With no method in the path, Telegram takes it from a parameter, so it could be any.
    match: ["* /bot*/*Token|logOut|close|setManagedBotAccessSettings", "* /bot*"]
    risk: critical
    hand_off: true
  - {name: telegram.forward, match: "* /bot*/setWebhook", risk: critical}
  # The first makes Telegram forget updates, and the second makes it drop kinds of them from then on.
  - {name: telegram.discard, match: "* /bot*/getUpdates", when: {param:offset: "*"}, risk: write}
  - {name: telegram.discard, match: "* /bot*/getUpdates", when: {param:allowed_updates: "*"}, risk: write}
  - name: telegram.read
    match:
      - GET|POST /bot*/getUpdates|getMe|getFile|getWebhookInfo|getMyCommands|getUserProfilePhotos|getStickerSet
      - GET|POST /bot*/getChat|getChatMember|getChatMemberCount|getChatAdministrators
      - GET /file/bot*/**
    risk: read
  - name: telegram.pay
    match:
      - "* /bot*/sendGift|sendInvoice|sendPaidMedia|createInvoiceLink|answerPreCheckoutQuery|approveSuggestedPost"
      - "* /bot*/gift*|transfer*|upgradeGift|convertGiftToStars|refundStarPayment|editUserStarSubscription"
    risk: critical
  - {name: telegram.delete, match: "* /bot*/delete*", risk: critical}
  - name: telegram.access
    match: "* /bot*/*InviteLink|*JoinRequest*|ban*|unban*|promote*|restrict*|setChatPermissions|leaveChat"
    risk: critical
  - {name: telegram.pay, match: &send "* /bot*/send*|forward*|copy*", when: {param:allow_paid_broadcast: "*"}, risk: critical}
  - {name: telegram.typing, match: "* /bot*/sendChatAction", risk: write, targets: param:chat_id}
  - name: telegram.send
    match: "* /bot*/sendMessage"
    risk: write
    targets: param:chat_id
    summary: Send {param:text} to {targets} on Telegram
  - {name: telegram.send, match: *send, risk: write, targets: param:chat_id, summary: "Send to {targets} on Telegram"}
  - name: telegram.edit
    match: "* /bot*/editMessage*|setMessageReaction"
    risk: write
    targets: param:chat_id
    summary: Change or react to a message in {targets}
  - {name: telegram.answer, match: "* /bot*/answerCallbackQuery", risk: write}
