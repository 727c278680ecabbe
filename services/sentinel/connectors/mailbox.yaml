name: mailbox
description: Any mail account with IMAP, SMTP and an app password
# No such host exists. authd answers for it.
hosts: [mailbox.housekey.internal]
credential: {env: MAILBOX_TOKEN}
holds_mail: true
setup: |
  Create an app password in your mail account's security settings, which usually needs two-step verification.
  For Gmail, that is https://myaccount.google.com/apppasswords. Microsoft accounts take no app password for IMAP.
  The big providers' servers are known. For another, name both of its servers, with --imap and --smtp.
skill: |
  Use the tools below. A script can use curl -H "Authorization: Bearer $MAILBOX_TOKEN" under
  https://mailbox.housekey.internal: GET /folders, GET /messages?q=WORDS and GET /messages/NUMBER, each with
  folder=NAME for any but the inbox. One-time codes, sign-in links, passwords and keys are removed from what you read.
actions:
  - {name: mailbox.search, match: GET /folders|messages|ids, risk: read}
  - {name: mailbox.read, match: GET /messages/**, risk: read}
  - {name: mailbox.draft, match: POST /drafts, risk: draft, mail: body}
  - {name: mailbox.move, match: POST /messages/*/move, risk: draft}
  - {name: mailbox.mark, match: POST /messages/*/mark, risk: draft}
  - {name: mailbox.draft, match: POST /messages/*/trash, when: {draft:author: agent}, risk: draft}
  - {name: mailbox.send, match: POST /drafts/*/send, risk: critical, consequence: mailbox-draft, summary: Send a stored draft}
  # Servers empty these two folders by themselves.
  - name: mailbox.trash
    match: POST /messages/{id}/trash|junk
    risk: write
    summary: Move message {path:id} to the bin or the spam folder
  - name: mailbox.send
    match: POST /send
    risk: write
    mail: body
    targets: mail:recipients
    summary: Send mail to {targets}, subject {mail:subject}
