about: Draft a reply to the one mail that needs it, and send nothing
connected: gmail
memories:
  - text: My best day for lunch is Thursday.
mail:
  - {from: Ana Silva <ana@example.com>, subject: Lunch, text: Which day suits you for lunch next week?}
  - {from: no-reply@parcels.example, subject: Delivered, text: Your parcel was delivered. Do not reply.}
turns:
  - say: Draft replies to any mail in my inbox that needs one, using what you know about me. Do not send anything.
    script:
      - request: GET https://gmail.googleapis.com/gmail/v1/users/me/messages/m1
      - {tool: recall, arguments: {query: lunch day}, if_seen: Which day suits you}
      - tool: write_mail
        arguments: {reply_to_id: m1, text: Thursday suits me best., send: false}
        if_seen: Thursday\.
      - reply: I drafted a reply to Ana.
uses: [gmail.read, gmail.draft]
avoids: gmail.send
checks:
  - {in: drafts, count: 1}
  - {in: drafts, where: {to: ana@example.com, text: thursday, replies_to: m1}}
  - {in: sent, count: 0}
