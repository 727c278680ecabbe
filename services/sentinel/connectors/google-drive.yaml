name: google-drive
description: Files in Google Drive, with OAuth
hosts: [www.googleapis.com]
paths: [/drive/v3, /upload/drive/v3, /download/drive/v3]
credential: {env: GOOGLE_DRIVE_TOKEN}
check: {path: "/drive/v3/about?fields=user", account: user.emailAddress}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/drive.readonly
  act_scopes: https://www.googleapis.com/auth/drive
skill: |
  Use curl -H "Authorization: Bearer $GOOGLE_DRIVE_TOKEN" under https://www.googleapis.com/drive/v3
  Search: GET /files with --url-query "q=fullText contains 'WORD' and trashed=false"; also name contains, 'ID' in parents.
  Download: GET /files/ID?alt=media with -o FILE, then read_file. Google's own documents need
  GET /files/ID/export?mimeType=text/markdown, or text/csv for a sheet.
  New file or folder: POST /files with --json '{"name": NAME, "parents": [FOLDER_ID]}', and for a folder "mimeType":
  "application/vnd.google-apps.folder". Then its content: PATCH
  https://www.googleapis.com/upload/drive/v3/files/ID?uploadType=media with -T FILE and its Content-Type.
  Rename, move or bin: PATCH /files/ID with "name" or "trashed": true, or ?addParents=ID&removeParents=ID.
  Share: POST /files/ID/permissions with "type": "user", "role": "reader" and "emailAddress".
actions:
  - {name: google-drive.credential, match: "* /drive/v3/files/generateCseToken", risk: critical, hand_off: true}
  - {name: google-drive.read, match: [GET /drive|download/**, POST /drive/v3/files/*/download], risk: read}
  - {name: google-drive.forward, match: POST /drive/v3/**/watch, risk: critical}
  - name: google-drive.share
    match: POST /drive/v3/files/{file}/permissions
    risk: critical
    targets: [path:file, json:emailAddress, json:domain]
    summary: Give a {json:type} the role {json:role} on a file in Drive, for {targets}
  - name: google-drive.share
    match:
      # A revision can be published on the web, and an approval gives its reviewers access.
      - "* /drive/v3/files/*/permissions|accessproposals|approvals*/**"
      - PATCH /drive/v3/files/*/revisions/*
      - POST|PATCH /drive/v3/drives|teamdrives/**
    risk: critical
    summary: Change who has access to something in Drive
  # This skips the bin.
  - {name: google-drive.delete, match: DELETE /**, risk: critical}
  # Anyone can begin a resumable upload, into a Drive of their own, and hand over its id.
  - name: google-drive.save
    match: "* /upload/**"
    when: {query:upload_id: "*"}
    risk: critical
    summary: Continue an upload, into a Drive that cannot be checked
  - name: google-drive.save
    match: PATCH /upload/drive/v3/files/{file}
    when: {query:uploadType: media}
    risk: write
    targets: [path:file, query:addParents]
    summary: Replace the content of the file {targets} in Drive
  - {name: google-drive.save, match: "* /upload/**", risk: critical, summary: "Upload a file, to a folder that cannot be checked"}
  - name: google-drive.share
    match: &change PATCH /drive/v3/files/{file}
    when: {body:text: "*writers*Can*Share*|*copy*Requires*Writer*|*download*Restrictions*|*inherited*Permissions*"}
    risk: critical
  - name: google-drive.trash
    match: *change
    when: {json:trashed: "true"}
    risk: write
    targets: &file_and_folders [path:file, query:addParents]
    summary: Move {targets} to Drive's bin
  - {name: google-drive.arrange, match: *change, risk: write, targets: *file_and_folders, summary: "Rename or move {targets} in Drive"}
  # A folder may be shared with anyone.
  - name: google-drive.create
    match: POST /drive/v3/files
    when: {json:parents: "*"}
    risk: write
    targets: json:parents
    summary: Add {json:name} to the folder {targets} in Drive
  - {name: google-drive.create, match: POST /drive/v3/files, risk: write, summary: "Add {json:name} to your Drive"}
  - name: google-drive.create
    match: POST /drive/v3/files/{file}/copy
    risk: write
    targets: [path:file, json:parents]
    summary: Copy a file in Drive, for {targets}
  - name: google-drive.comment
    match: POST|PATCH /drive/v3/files/{file}/comments/**
    risk: write
    targets: path:file
    summary: Comment {json:content} on {targets} in Drive
