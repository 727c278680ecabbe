name: outlook
description: Outlook.com and Microsoft 365 mail, through Graph
hosts: [graph.microsoft.com]
# Microsoft's token holds every scope that the app was ever granted, so only these keep it to mail.
paths: [/v1.0/me/messages, /v1.0/me/mailFolders, /v1.0/me/sendMail, /v1.0/me/outlook, /v1.0/me/mailboxSettings]
credential: {env: OUTLOOK_TOKEN}
check: {path: /v1.0/me, account: mail userPrincipalName}
holds_mail: true
oauth:
  provider: microsoft
  read_scopes: offline_access User.Read Mail.Read
  # These allow no change of rules or settings.
  act_scopes: offline_access User.Read Mail.ReadWrite Mail.Send
skill: |
  Use the tools below. For anything else, curl -H "Authorization: Bearer $OUTLOOK_TOKEN" under
  https://graph.microsoft.com/v1.0/me/messages or /mailFolders. One-time codes, sign-in links, passwords and keys are
  removed from what you read.
actions:
  # These hold a mail's text in binary, where no code would be found.
  - {name: outlook.security, match: GET /**, when: {body:text: "*ExtendedProperties*"}, risk: critical, hand_off: true}
  - name: outlook.read
    match:
      - GET /v1.0/me/messages|mailFolders|mailboxSettings
      - GET /v1.0/me/messages|mailFolders|outlook/*
      - GET /v1.0/me/mailFolders/*/childFolders|messages|messageRules
      - GET /v1.0/me/mailFolders/*/messages/*
      - GET /v1.0/me/messages/*/$value|attachments
      - GET /v1.0/me/messages/*/attachments/*
      - GET /v1.0/me/messages/*/attachments/*/$value
    risk: read
  # A rule or an automatic reply can send mail elsewhere from then on.
  - name: outlook.forward
    match: ["* /v1.0/me/mailboxSettings/**", "* /v1.0/me/mailFolders/*/messageRules/**"]
    risk: critical
  - {name: outlook.delete, match: [DELETE /**, POST /**/*permanentDelete], risk: critical}

  - name: outlook.send
    match: POST /v1.0/me/sendMail
    risk: write
    mail: graph:message
    targets: mail:recipients
    summary: Send mail to {targets}, subject {mail:subject}
  - name: outlook.send
    match: POST /v1.0/me/messages/*/send
    risk: critical
    consequence: outlook-draft
    summary: Send a stored draft
  - name: outlook.send
    match: "* /**/*send|*reply|*replyAll|*forward"
    risk: critical
    summary: Send or draft a reply or a forwarded mail, whose recipients cannot be checked
  - {name: outlook.draft, match: POST /v1.0/me/messages, risk: draft, mail: graph}

  - name: outlook.label
    match: &change PATCH /v1.0/me/messages/*
    when: {body:keys: isRead|flag|categories|inferenceClassification}
    risk: draft
  # Graph sends a stored draft as it is at that moment, so none may change unasked.
  - {name: outlook.draft, match: *change, risk: critical, summary: Overwrite part of a stored draft or mail}
  - {name: outlook.label, match: &move POST /v1.0/me/messages/*/move, when: {json:destinationId: archive|inbox}, risk: draft}
  - {name: outlook.draft, match: *move, when: {json:destinationId: deleteditems, draft:author: agent}, risk: draft}
  # Outlook empties these by itself.
  - name: outlook.trash
    match: *move
    when: {json:destinationId: deleteditems|junkemail}
    risk: write
    summary: Move a mail to the bin or the spam folder
  - {name: outlook.delete, match: *move, when: {json:destinationId: "recoverable*"}, risk: critical}
  # A folder's id does not tell whether it is the bin.
  - {name: outlook.move, match: *move, risk: write, targets: json:destinationId, summary: Move a mail to another folder}
  - name: outlook.label
    match: [POST /v1.0/me/mailFolders, POST /v1.0/me/outlook/masterCategories]
    when: {body:keys: displayName|color}
    risk: draft
  # Graph has many more spellings of each call above.
  - {name: outlook.unchecked, match: "* /**", risk: critical}
