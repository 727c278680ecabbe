name: gmail
description: Gmail's API, with OAuth
hosts: [gmail.googleapis.com]
credential: {env: GMAIL_TOKEN}
check: {path: /gmail/v1/users/me/profile, account: emailAddress}
holds_mail: true
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/gmail.readonly
  # It allows neither permanent deletion nor a change of settings.
  act_scopes: https://www.googleapis.com/auth/gmail.modify
skill: |
  Use the tools below. For anything else, curl -H "Authorization: Bearer $GMAIL_TOKEN" under
  https://gmail.googleapis.com/gmail/v1/users/me, such as GET /messages?q= with Gmail's operators, or
  POST /messages/ID/modify with --json '{"addLabelIds": [ID]}' to label a mail and leave it in the inbox.
  Do not use /batch. One-time codes, sign-in links, passwords and keys are removed from what you read.
actions:
  # A batch may hold any of the calls below.
  - {name: gmail.batch, match: "* /batch/**", risk: critical, hand_off: true}
  - name: gmail.read
    match: GET /gmail/v1/users/**
    risk: read
  - name: gmail.security
    match:
      - "* /gmail/v1/users/*/settings/delegates|cse|imap|pop/**"
      - "* /gmail/v1/users/*/settings/sendAs/*/smimeInfo/**"
    risk: critical
    hand_off: true
  - name: gmail.forward
    match:
      # Each of these can send mail, or news of it, elsewhere from then on.
      - "* /gmail/v1/users/*/settings/autoForwarding|forwardingAddresses|filters|sendAs|vacation/**"
      - POST /gmail/v1/users/*/watch
    risk: critical
  - name: gmail.delete
    match:
      - DELETE /gmail/v1/users/**
      - POST /gmail/v1/users/*/messages/batchDelete
    risk: critical

  - name: gmail.send
    match: POST /gmail/v1/users/*/messages/send
    risk: write
    mail: json:raw
    targets: mail:recipients
    summary: &send Send mail to {targets}, subject {mail:subject}
  # No one request of a resumable upload shows the whole message.
  - {name: gmail.send, match: &upload POST /upload/gmail/v1/users/*/messages/send, when: {query:upload_id: "*"}, risk: critical}
  - name: gmail.send
    match: *upload
    when: {query:uploadType: media}
    risk: write
    mail: body
    targets: mail:recipients
    summary: *send
  - name: gmail.send
    match: POST /gmail/v1/users/*/drafts/send
    risk: critical
    consequence: gmail-draft
    summary: Send a stored draft
  - name: gmail.send
    match: "* /**/messages|drafts/send"
    risk: critical
    summary: Send a stored draft or an upload, whose recipients cannot be checked
  - name: gmail.draft
    match: [&new_upload POST /upload/gmail/v1/users/*/drafts, &other_upload PUT /upload/gmail/v1/users/*/drafts/*]
    when: {query:upload_id: "*"}
    risk: critical
    summary: &unchecked Save a draft in a form that cannot be checked
  - {name: gmail.draft, match: *new_upload, when: {query:uploadType: media}, risk: draft, mail: body}
  - {name: gmail.draft, match: *other_upload, when: {query:uploadType: media, draft:author: agent}, risk: draft, mail: body}
  - name: gmail.draft
    match: *other_upload
    when: {query:uploadType: media}
    risk: critical
    mail: body
    summary: &overwrite Overwrite a draft that you may have written or changed, with one whose subject is {mail:subject}
  - {name: gmail.draft, match: [*new_upload, *other_upload], risk: critical, summary: *unchecked}
  - name: gmail.draft
    match: [&new POST /gmail/v1/users/*/drafts, &other PUT /gmail/v1/users/*/drafts/*]
    when: {json:message.payload: "*"}
    risk: critical
    summary: *unchecked
  - {name: gmail.draft, match: *other, when: {draft:author: agent}, risk: draft, mail: json:message.raw}
  # Gmail keeps no copy of what is overwritten.
  - {name: gmail.draft, match: *other, risk: critical, mail: json:message.raw, summary: *overwrite}
  - {name: gmail.draft, match: *new, when: {json:id: "*"}, risk: critical, mail: json:message.raw, summary: *overwrite}
  - {name: gmail.draft, match: *new, risk: draft, mail: json:message.raw}

  # Gmail empties the bin and the spam folder by itself.
  - {name: gmail.trash, match: POST /gmail/v1/users/*/messages|threads/*/trash, risk: write}
  - name: gmail.trash
    match: &modify
      - POST /gmail/v1/users/*/messages|threads/*/modify
      - POST /gmail/v1/users/*/messages/batchModify
    when: {json:addLabelIds: "*TRASH*|*SPAM*"}
    risk: write
  - {name: gmail.label, match: *modify, risk: draft}
  - name: gmail.label
    match:
      - POST /gmail/v1/users/*/messages|threads/*/untrash
      - POST /gmail/v1/users/*/labels
    risk: draft
  # The old name is lost.
  - {name: gmail.label, match: PUT|PATCH /gmail/v1/users/*/labels/*, risk: write, summary: Rename or change a label}
