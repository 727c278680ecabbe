name: onedrive
description: Files in OneDrive and SharePoint libraries, through Graph
hosts: [graph.microsoft.com]
paths: [/v1.0/me/drive, /v1.0/me/drives, /v1.0/drives]
credential: {env: ONEDRIVE_TOKEN}
check: {path: /v1.0/me/drive, account: owner.user.email owner.user.displayName}
oauth:
  provider: microsoft
  read_scopes: offline_access User.Read Files.Read.All
  act_scopes: offline_access User.Read Files.ReadWrite.All
skill: |
  Use curl -g -H "Authorization: Bearer $ONEDRIVE_TOKEN" under https://graph.microsoft.com/v1.0/me/drive
  List: GET /root/children or /items/ID/children. Search: GET "/root/search(q='WORDS')".
  Download: GET /items/ID/content with -L -o FILE, then read_file. Upload, up to 250 MB: PUT /items/FOLDER_ID:/NAME:/content
  with -T FILE; the top folder's id is root. New folder: POST /items/ID/children with --json '{"name": NAME, "folder": {}}'.
  Rename or move: PATCH /items/ID with "name", or "parentReference": {"id": ID}. To the recycle bin: DELETE /items/ID.
actions:
  # A file leads to its author, and from there to the rest of Graph.
  - {name: onedrive.security, match: "* /**", when: {path:**: "*ByUser*"}, risk: critical, hand_off: true}
  - {name: onedrive.security, match: GET /**, when: {query:$expand: "*ByUser*"}, risk: critical, hand_off: true}
  - {name: onedrive.security, match: GET /**, when: {query:expand: "*ByUser*"}, risk: critical, hand_off: true}
  - {name: onedrive.read, match: GET /**, risk: read}
  - name: onedrive.share
    match: ["* /**/*createLink|*invite|*preview|permissions*", "* /**/permissions/*", "* /**/permissions/*/*"]
    risk: critical
    summary: Change who has access to a file in OneDrive
  - {name: onedrive.delete, match: POST /**/*permanentDelete, risk: critical}
  - name: onedrive.trash
    match: ["DELETE /v1.0/me/drive/items/{item}", "DELETE /v1.0/drives/*/items/{item}"]
    risk: write
    targets: path:item
    summary: Move {targets} to OneDrive's recycle bin
  - name: onedrive.save
    match: [PUT /v1.0/me/drive/**/content, PUT /v1.0/drives/**/content]
    risk: write
    targets: path:**
    summary: Save or replace the file {targets} in OneDrive
  # Another field has Microsoft fetch the file from any URL.
  - name: onedrive.arrange
    match: ["POST /v1.0/me/drive/items/{item}/children|copy", "POST /v1.0/drives/*/items/{item}/children|copy",
            "PATCH /v1.0/me/drive/items/{item}", "PATCH /v1.0/drives/*/items/{item}"]
    when: {body:keys: name|description|folder|parentReference|@microsoft.graph.conflictBehavior}
    risk: write
    targets: [path:item, json:parentReference.id, json:parentReference.driveId, json:parentReference.path]
    summary: Add a folder, or rename, move or copy a file, at {targets} in OneDrive
  - {name: onedrive.unchecked, match: "* /**", risk: critical}
