name: google-tasks
description: Google Tasks, with OAuth
hosts: [tasks.googleapis.com]
paths: [/tasks/v1]
credential: {env: GOOGLE_TASKS_TOKEN}
check: {path: "/tasks/v1/users/@me/lists?maxResults=1"}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/tasks.readonly
  act_scopes: https://www.googleapis.com/auth/tasks
skill: |
  Use curl -H "Authorization: Bearer $GOOGLE_TASKS_TOKEN" under https://tasks.googleapis.com/tasks/v1
  Lists: GET /users/@me/lists. The main one is @default. Open tasks: GET /lists/@default/tasks?showCompleted=false.
  Add: POST /lists/@default/tasks with --json '{"title": TEXT, "due": "2026-03-02T00:00:00Z"}'; only the day counts.
  Tick off: PATCH /lists/@default/tasks/ID with --json '{"status": "completed"}'.
actions:
  - {name: google-tasks.read, match: GET /tasks/v1/**, risk: read}
  - {name: google-tasks.delete, match: [DELETE /**, POST /tasks/v1/lists/*/clear], risk: critical}
  - name: google-tasks.delete
    match: &change PUT|PATCH /tasks/v1/lists/{list}/tasks/*
    when: {json:deleted: "true"}
    risk: critical
  # A list cannot be shared.
  - {name: google-tasks.add, match: [POST /tasks/v1/lists/*/tasks, POST /tasks/v1/users/@me/lists], risk: draft}
  - name: google-tasks.change
    match: [*change, "POST /tasks/v1/lists/{list}/tasks/*/move", "PUT|PATCH /tasks/v1/users/@me/lists/{list}"]
    risk: write
    targets: path:list
    summary: Change the task list {targets}, or a task in it
