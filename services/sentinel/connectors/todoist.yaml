name: todoist
description: Tasks and projects in Todoist
hosts: [api.todoist.com]
credential: {env: TODOIST_TOKEN, places: [header:Authorization, query:token]}
check: {path: /api/v1/user, account: email}
setup: |
  In Todoist, open Settings, Integrations, Developer, and copy the API token. It reaches the whole account.
skill: |
  Use curl -H "Authorization: Bearer $TODOIST_TOKEN" under https://api.todoist.com/api/v1
  Read: GET /tasks/filter?query=today, /tasks?project_id=ID, /projects, /comments?task_id=ID; page with cursor=next_cursor.
  Add: POST /tasks with --json '{"content": TEXT, "due_string": "tomorrow 9am"}', and "project_id" for any but the inbox.
  Change: POST /tasks/ID. Tick off: POST /tasks/ID/close. Comment: POST /comments with "task_id" and "content".
actions:
  # A backup's link, and a project's mail address, work without the token.
  - name: todoist.credential
    match: ["* /oauth/**", "* /api/v1/access_tokens|revoke|apps|backups|emails/**", "* /api/v1/user/authorizations/**"]
    risk: critical
    hand_off: true
  - {name: todoist.pay, match: ["POST /api/v1/payments|pro/**", POST /api/v1/workspaces/upgrade|trial|billing_portal], risk: critical}
  - name: todoist.read
    match:
      - GET /api/v1/tasks|projects|sections|labels|comments|reminders|location_reminders|folders|activities|completed/**
      - GET /api/v1/user|workspaces
    risk: read
  - {name: todoist.delete, match: DELETE /**, risk: critical}
  - name: todoist.access
    match: ["POST|PUT /api/v1/workspaces/**", POST /api/v1/projects/move_to_*, POST /api/v1/projects/*/join]
    risk: critical
  # A project may be shared with anyone.
  - name: todoist.add
    match: POST /api/v1/tasks
    when: {body:text: "*project_id*|*section_id*|*parent_id*"}
    risk: write
    targets: [json:project_id, json:section_id, json:parent_id]
    summary: Add the task {json:content} to {targets} in Todoist
  - {name: todoist.add, match: POST /api/v1/tasks, risk: write, summary: "Add the task {json:content} to Todoist's inbox"}
  # Its text can name any project.
  - {name: todoist.add, match: POST /api/v1/tasks/quick, risk: critical, summary: "Add the task {json:text}, wherever its text says"}
  - name: todoist.change
    match: POST /api/v1/tasks/{task}/move
    risk: write
    targets: [path:task, json:project_id, json:section_id, json:parent_id]
    summary: Move a task in Todoist, for {targets}
  - name: todoist.change
    match: ["POST /api/v1/tasks/{task}", "POST /api/v1/tasks/{task}/close|reopen"]
    risk: write
    targets: path:task
    summary: Change, tick off or reopen the task {targets} in Todoist
  - name: todoist.comment
    match: POST /api/v1/comments
    risk: write
    targets: [json:task_id, json:project_id]
    summary: Comment {json:content} on {targets} in Todoist
  - {name: todoist.arrange, match: POST /api/v1/projects|sections|labels|reminders|folders/**, risk: write}
  # One call to /sync can share, delete, or change the account's address.
  - {name: todoist.unchecked, match: "* /**", risk: critical}
