name: google-docs
description: The text of Google Docs, with OAuth
hosts: [docs.googleapis.com]
paths: [/v1/documents]
credential: {env: GOOGLE_DOCS_TOKEN}
# Every read needs a document, so only a rejection of the token tells anything.
check: {path: /v1/documents/none, conclusive: false}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/documents.readonly
  act_scopes: https://www.googleapis.com/auth/documents
skill: |
  Use curl -H "Authorization: Bearer $GOOGLE_DOCS_TOKEN" under https://docs.googleapis.com/v1
  An ID follows /d/ in a document's URL; only google-drive can search. Read: GET /documents/ID?includeTabsContent=true.
  New: POST /documents with --json '{"title": TEXT}'. Edit: POST /documents/ID:batchUpdate with "requests", such as
  {"insertText": {"text": TEXT, "endOfSegmentLocation": {}}} or
  {"replaceAllText": {"containsText": {"text": OLD, "matchCase": true}, "replaceText": NEW}}.
actions:
  - {name: google-docs.read, match: GET /v1/documents/*, risk: read}
  # Google takes only the title, and the new document is the owner's alone.
  - {name: google-docs.create, match: POST /v1/documents, risk: draft}
  - name: google-docs.fetch
    match: &edit POST /v1/documents/{document}:batchUpdate
    when: {body:text: "*insertInlineImage*|*insert_inline_image*|*replaceImage*|*replace_image*"}
    risk: critical
    targets: path:document
    summary: Change the document {targets}, and have Google fetch a picture from a URL
  - {name: google-docs.edit, match: *edit, risk: write, targets: path:document, summary: "Change the document {targets}"}
