name: google-calendar
description: Google Calendar's API, with OAuth
hosts: [www.googleapis.com]
paths: [/calendar, /batch, /oauth2]
credential: {env: GOOGLE_CALENDAR_TOKEN}
check: {path: /calendar/v3/calendars/primary, account: id}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/calendar.readonly
  act_scopes: https://www.googleapis.com/auth/calendar.readonly https://www.googleapis.com/auth/calendar.events
skill: |
  Use the tools below. For anything else, such as a new series, curl -H "Authorization: Bearer $GOOGLE_CALENDAR_TOKEN"
  under https://www.googleapis.com/calendar/v3/calendars/primary/events. Guests are mailed only with ?sendUpdates=all.
actions:
  # A batch may hold any of the calls below.
  - {name: google-calendar.batch, match: "* /batch/**", risk: critical, hand_off: true}
  - {name: google-calendar.credential, match: "* /oauth2/**", risk: critical, hand_off: true}
  - {name: google-calendar.read, match: [GET /calendar/v3/**, POST /calendar/v3/freeBusy], risk: read}
  - {name: google-calendar.forward, match: POST /calendar/v3/**/watch, risk: critical}
  - name: google-calendar.share
    match: "* /calendar/v3/calendars/{calendar}/acl|transferOwnership/**"
    risk: critical
    targets: path:calendar
    summary: Change who has access to the calendar {targets}
  - name: google-calendar.delete
    match:
      - DELETE /calendar/v3/calendars/{calendar}
      - POST /calendar/v3/calendars/{calendar}/clear
    risk: critical
    targets: path:calendar
    summary: Delete every event of the calendar {targets}
  - name: google-calendar.cancel
    match: DELETE /calendar/v3/calendars/{calendar}/events/{event}
    risk: write
    consequence: google-event
    targets: path:calendar
    summary: Cancel the event {path:event} in {targets}
  - name: google-calendar.cancel
    match: PUT|PATCH /calendar/v3/calendars/{calendar}/events/{event}
    when: {json:status: cancelled}
    risk: write
    consequence: google-event
    targets: &calendar_and_guests [path:calendar, json:attendees.email]
    summary: Cancel the event {path:event}, for {targets}
  - name: google-calendar.add
    match:
      - POST /calendar/v3/calendars/{calendar}/events
      - POST /calendar/v3/calendars/{calendar}/events/import
    risk: write
    consequence: google-event
    targets: *calendar_and_guests
    summary: Add the event {json:summary}, for {targets}
  # Google reads the text, which may name guests, so the targets are not known.
  - name: google-calendar.add
    match: POST /calendar/v3/calendars/*/events/quickAdd
    risk: write
    consequence: google-event
  - name: google-calendar.change
    match: PUT|PATCH /calendar/v3/calendars/{calendar}/events/{event}
    risk: write
    consequence: google-event
    targets: *calendar_and_guests
    summary: Change the event {path:event}, for {targets} and any guests it has
  - name: google-calendar.change
    match: POST /calendar/v3/calendars/{calendar}/events/{event}/move
    risk: write
    consequence: google-event
    targets: [path:calendar, query:destination]
    summary: Move the event {path:event} between {targets}
