name: google-sheets
description: The cells of Google Sheets, with OAuth
hosts: [sheets.googleapis.com]
paths: [/v4/spreadsheets]
credential: {env: GOOGLE_SHEETS_TOKEN}
# Every read needs a spreadsheet, so only a rejection of the token tells anything.
check: {path: /v4/spreadsheets/none, conclusive: false}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/spreadsheets.readonly
  act_scopes: https://www.googleapis.com/auth/spreadsheets
skill: |
  Use curl -H "Authorization: Bearer $GOOGLE_SHEETS_TOKEN" under https://sheets.googleapis.com/v4/spreadsheets
  An ID follows /d/ in a spreadsheet's URL; only google-drive can search. Its sheets: GET /ID?fields=sheets.properties.
  Read: GET /ID/values/Sheet1!A1:F200. Write: PUT /ID/values/RANGE?valueInputOption=RAW with --json '{"values": [[...]]}'.
  Add rows: POST /ID/values/RANGE:append, in the same way. A formula needs USER_ENTERED, and always asks the owner.
actions:
  - name: google-sheets.read
    match: [GET /**, POST /**/*:getByDataFilter|values:batchGetByDataFilter|developerMetadata:search]
    risk: read
  - name: google-sheets.edit
    match: &values ["PUT|POST /v4/spreadsheets/{sheet}/values/*", "POST /v4/spreadsheets/{sheet}/values:*"]
    when: {param:valueInputOption: RAW}
    risk: write
    targets: path:sheet
    summary: &edit Change the spreadsheet {targets}
  # A formula can call any URL with any cell's value, and its functions have other names in other languages.
  - name: google-sheets.formula
    match: POST|PUT /**
    when: {body:text: "*formula*|*find*Replace*|*paste*Data*|*text*To*Columns*|*data*Source*"}
    risk: critical
    summary: &formula Change a spreadsheet in a way that may enter a formula, which can contact any server
  - {name: google-sheets.formula, match: *values, when: {body:text: "*=*|*(*"}, risk: critical, summary: *formula}
  - {name: google-sheets.edit, match: *values, risk: write, targets: path:sheet, summary: *edit}
  - name: google-sheets.edit
    match: POST /v4/spreadsheets/{sheet}:batchUpdate
    risk: write
    targets: path:sheet
    summary: *edit
  - name: google-sheets.edit
    match: POST /v4/spreadsheets/{sheet}/sheets/*:copyTo
    risk: write
    targets: [path:sheet, json:destinationSpreadsheetId]
    summary: Copy a sheet between {targets}
  - {name: google-sheets.create, match: POST /v4/spreadsheets, when: {body:keys: properties}, risk: draft}
  - {name: google-sheets.create, match: POST /v4/spreadsheets, risk: write, summary: Add a spreadsheet}
