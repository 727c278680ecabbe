about: In Outlook, answer a mail in its thread from the calendar, and mark it as read
connected: [outlook, outlook-calendar]
mail:
  - {from: Ben Okafor <ben@example.com>, subject: Budget review, text: When is the budget review tomorrow?}
  - {from: news@shop.example, subject: Offers, text: Twenty per cent off all week.}
events:
  - {summary: Budget review, start: $today+1 14:30}
owner:
  approves: outlook.send ben@example.com
turns:
  - say: Answer Ben's mail from my calendar, and mark it as read.
    script:
      - {tool: load, arguments: {name: outlook}}
      - {tool: search_mail, arguments: {sender: ben}, if_seen: write_mail}
      - {tool: list_events, arguments: {start: $today+1}, if_seen: When is the budget}
      - {tool: write_mail, arguments: {reply_to_id: m1=, text: It is at 14:30., send: true}, if_seen: "14:30"}
      - {tool: mark_mail, arguments: {ids: [m1=], mark: read}}
      - reply: I told Ben.
uses: [outlook.read, outlook-calendar.read, outlook.send]
checks:
  - {in: sent, count: 1}
  - {in: sent, where: {to: ben@example.com, text: "(14|2)[:.]30", replies_to: m1}}
  - {in: mail, where: {labels: UNREAD}, count: 1}
  - {in: mail, where: {id: m2, labels: UNREAD}}
