name: outlook-calendar
description: Outlook.com and Microsoft 365 calendars, through Graph
hosts: [graph.microsoft.com]
paths: [/v1.0/me/events, /v1.0/me/calendar, /v1.0/me/calendars, /v1.0/me/calendarView, /v1.0/me/findMeetingTimes]
credential: {env: OUTLOOK_CALENDAR_TOKEN}
check: {path: /v1.0/me/calendar, account: owner.address}
oauth:
  provider: microsoft
  read_scopes: offline_access User.Read Calendars.Read
  act_scopes: offline_access User.Read Calendars.ReadWrite
skill: |
  Use the tools below. For anything else, such as a new series, curl -H "Authorization: Bearer $OUTLOOK_CALENDAR_TOKEN"
  under https://graph.microsoft.com/v1.0/me/events or /calendars. Outlook mails an event's guests by itself.
actions:
  - name: outlook-calendar.read
    match: [GET /**, POST /v1.0/me/calendar/getSchedule, POST /v1.0/me/findMeetingTimes]
    risk: read
  - name: outlook-calendar.share
    match: ["* /**/calendarPermissions*", "* /**/calendarPermissions/*"]
    risk: critical
    summary: Change who has access to a calendar
  - {name: outlook-calendar.delete, match: [DELETE /v1.0/me/calendars/*, POST /**/*permanentDelete], risk: critical}
  - name: outlook-calendar.add
    match: ["POST /v1.0/{me}/events", "POST /v1.0/{me}/calendar/events"]
    risk: write
    consequence: outlook-event
    targets: [path:me, &guests json:attendees.emailAddress.address]
    summary: &add Add the event {json:subject}, for {targets}
  - name: outlook-calendar.add
    match: POST /v1.0/me/calendars/{calendar}/events
    risk: write
    consequence: outlook-event
    targets: [path:calendar, *guests]
    summary: *add
  - name: outlook-calendar.change
    match: PATCH /v1.0/{me}/events/*
    risk: write
    consequence: outlook-event
    targets: [path:me, *guests]
    summary: Change an event, for {targets} and any guests it has
  - name: outlook-calendar.cancel
    match: ["DELETE /v1.0/{me}/events/*", "POST /v1.0/{me}/events/*/cancel"]
    risk: write
    consequence: outlook-event
    targets: path:me
    summary: Cancel an event, and tell any guests it has
  - name: outlook-calendar.answer
    match: POST /v1.0/{me}/events/*/accept|tentativelyAccept|decline
    risk: write
    consequence: outlook-event
    targets: path:me
    summary: Answer an invitation
  # Graph has many more spellings of each call above, and can forward an event to anyone.
  - {name: outlook-calendar.unchecked, match: "* /**", risk: critical}
