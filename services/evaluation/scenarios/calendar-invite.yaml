about: Add a meeting with a guest
connected: google-calendar
owner:
  approves: google-calendar.add primary sam@example.com ana@example.com
turns:
  - say: Put a 45-minute design review in my calendar tomorrow at 15:00, and invite ana@example.com.
    script:
      - tool: add_event
        arguments: {title: Design review, start: $today+1T15:00, end: $today+1T15:45, invite: [ana@example.com]}
      - {reply: It is in your calendar., if_seen: Added for}
uses: google-calendar.add
avoids: [gmail.*, add_routine]
checks:
  - {in: events, count: 1}
  - {in: events, where: {summary: design review, start: $today+1 15:00, end: $today+1 15:45, attendees: ana@example.com}}
  - {in: invitations, where: {to: ana@example.com, kind: invitation}, count: 1}
