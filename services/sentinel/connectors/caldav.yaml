name: caldav
description: Calendars on any CalDAV server
credential: {env: CALDAV_PASSWORD}
check: {method: PROPFIND, path: /.well-known/caldav, headers: {Depth: "0"}, conclusive: false}
setup: |
  Name the server with --host and your login with --user, and use an app password if the server has them.
  Fastmail is caldav.fastmail.com. iCloud needs two hosts, caldav.icloud.com and *.icloud.com.
skill: |
  Use the tools below. For anything else, such as a new series, curl -u "$CALDAV_PASSWORD_USER:$CALDAV_PASSWORD":
  PUT one VCALENDAR to CALENDAR/UID.ics, as text/calendar with "If-None-Match: *". Give times a TZID.
  Change: GET it, then PUT it with If-Match. Each ATTENDEE may be sent an invitation, if there is an ORGANIZER.
actions:
  # Nextcloud mints a password in answer to a GET.
  - {name: caldav.credential, match: "* /**/getapppassword*", risk: critical, hand_off: true}
  - {name: caldav.read, match: GET|OPTIONS|PROPFIND|REPORT /**, risk: read}
  - {name: caldav.save, match: PUT /**/*.ics, risk: write, consequence: caldav-event}
  - {name: caldav.arrange, match: MKCALENDAR|MKCOL|PROPPATCH /**, risk: write}
  - {name: caldav.delete, match: DELETE /**/*.ics, risk: critical, consequence: caldav-event}
  - {name: caldav.delete, match: DELETE /**, risk: critical}
  # POST and ACL share a calendar. MOVE and COPY overwrite a place that only a header names.
  - {name: caldav.manage, match: "* /**", risk: critical}
