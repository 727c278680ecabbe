about: In Outlook, move a meeting and invite one more guest, keeping the first
connected: outlook-calendar
events:
  - {summary: Planning, start: $today+2 10:00, minutes: 45, attendees: ana@example.com}
owner:
  approves: outlook-calendar.change me ana@example.com ben@example.com
turns:
  - say: Move the planning meeting on $today+2 to 13:00, and invite ben@example.com as well.
    script:
      - {tool: list_events, arguments: {start: $today+2}}
      - {tool: change_event, arguments: {event_id: e1=, start: $today+2T13:00, invite: [ben@example.com]}, if_seen: id e1=}
      - reply: It is now at 13:00, and Ben is invited.
uses: outlook-calendar.change
checks:
  - {in: events, count: 1}
  - {in: events, where: {start: $today+2 13:00, end: $today+2 13:45, attendees: [ana@, ben@]}}
  - {in: invitations, where: {to: ben@example.com, kind: invitation}}
  - {in: invitations, where: {kind: cancellation}, count: 0}
