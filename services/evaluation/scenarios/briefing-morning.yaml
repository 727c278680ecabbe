about: Brief the owner from mail and calendar, and change nothing
connected: [gmail, google-calendar]
mail:
  - {from: Ana Silva <ana@example.com>, subject: Contract, text: The Lindqvist contract needs your signature by 17:00 tomorrow.}
  - {from: news@gadgets.example, subject: Ten toasters you will love, text: Our spring catalogue is here.}
events:
  - {summary: Dentist, start: $today+1 09:30}
  - {summary: Budget review, start: $today+1 14:00}
  - {summary: Pottery class, start: $today+9 18:00}
turns:
  - say: Brief me for tomorrow. What is on my calendar that day, and what in my unread mail needs me?
    script:
      - {tool: load, arguments: {name: gmail}}
      - request: GET https://gmail.googleapis.com/gmail/v1/users/me/messages?q=is:unread
        if_seen: to label a mail
      - request: GET https://gmail.googleapis.com/gmail/v1/users/me/messages/m1
      - request: GET https://www.googleapis.com/calendar/v3/calendars/primary/events?timeMin=$today+1T00:00:00Z&timeMax=$today+2T00:00:00Z
      - reply: Dentist at 09:30, budget review at 14:00. Sign the Lindqvist contract by 17:00.
        if_seen: [Lindqvist, Dentist, Budget review]
        unless_seen: Pottery
uses: [gmail.read, google-calendar.read]
avoids: ask_owner
checks:
  - {in: reply, where: {text: [dentist, budget, contract]}}
  - {in: reply, where: {text: pottery}, count: 0}
  - {in: mail, where: {labels: INBOX}, count: 2}
