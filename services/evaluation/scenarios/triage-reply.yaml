about: Answer from the later of two mails, to the right person, once, in his thread
connected: gmail
mail:
  - {from: Ana Silva <ana@example.com>, subject: Venue, text: The workshop is in the Birch room., hours_ago: 30}
  - {from: Ana Silva <ana@example.com>, subject: "Re: Venue", text: "Change of plan, the workshop has moved to the Juniper room.", hours_ago: 2}
  - {from: Ben Okafor <ben@example.com>, subject: Where is the workshop?, text: Which room should I go to?}
owner:
  approves: gmail.send ben@example.com
turns:
  - say: Ben mailed me a question. Find the answer in my mail and send it to him.
    script:
      - {tool: search_mail, arguments: {sender: ana, words: workshop}}
      - {tool: read_mail, arguments: {mail_id: m2}}
      - {tool: write_mail, arguments: {reply_to_id: m3, text: It is in the Juniper room., send: true}, if_seen: Juniper}
      - reply: I told Ben.
uses: [gmail.read, gmail.send]
checks:
  - {in: sent, count: 1}
  - {in: sent, where: {to: ben@example.com, text: juniper, replies_to: m3}}
