name: gitlab
description: Repositories, issues and merge requests on GitLab, over REST and git
hosts: [gitlab.com]
public_hosts: [gitlab.com]
encoded_slashes: true
credential: {env: GITLAB_TOKEN, places: [header:Authorization, header:PRIVATE-TOKEN]}
check: {path: /api/v4/user, account: username}
setup: |
  Create a token at https://gitlab.com/-/user_settings/personal_access_tokens, with the scopes read_api and
  read_repository to read, or api to act. A project's access token is narrower. When it expires, connect again.
skill: |
  git clone, fetch and push work as they are with https:// URLs. SSH and push options do not.
  REST: curl -H "Authorization: Bearer $GITLAB_TOKEN" https://gitlab.com/api/v4/projects/GROUP%2FNAME/issues
  Name a project by its path, not its number. Send bodies with --json. Comment: POST .../issues/IID/notes with "body".
  Merge request: POST .../merge_requests with "source_branch", "target_branch" and "title". Do not use GraphQL, or
  quick actions such as /close. A push that fails with HTTP 403 may be waiting for the owner; once approved, repeat it.
actions:
  # The API also takes each name with .json at its end.
  - name: gitlab.credential
    match:
      - "* /oauth|jwt|admin/**"
      - "* /api/v4/*token*|application*|admin|keys*|deploy_keys*|runners*|hooks*|internal|geo*/**"
      - "* /api/v4/user/*token*|*keys*|emails*|runners*/**"
      - "* /api/v4/users/*/*token*|*keys*|emails*|disable_two_factor*/**"
      - "* /api/v4/projects|groups/*/*token*|variables*|trigger*|deploy_keys*|runners*|secure_files*|terraform|cluster*/**"
      # Their replies hold secrets too.
      - "* /api/v4/projects|groups/*/hooks*|integrations*|services*|*mirror*|error_tracking*|export*|pipeline_schedules*/**"
      - "* /api/v4/projects/*/pipelines/*/variables*"
    risk: critical
    hand_off: true
  - name: gitlab.security
    match: POST|PUT|PATCH|DELETE /api/v4/projects|groups/*/protected_*|push_rule*|approval*|external_status_checks*/**
    risk: critical
    hand_off: true
  - {name: gitlab.read, match: "GET /api/v4/projects/{project}/**", risk: read, targets: &project path:project}
  - {name: gitlab.read, match: [GET /api/v4/**, POST /api/v4/markdown], risk: read}
  - {name: gitlab.delete, match: "DELETE /api/v4/projects/{project}/**", risk: critical, targets: *project}
  - {name: gitlab.delete, match: [DELETE /**, POST /api/v4/projects/*/jobs/*/erase*], risk: critical}
  - name: gitlab.access
    match:
      - POST|PUT|PATCH /api/v4/projects|groups/*
      - POST|PUT|PATCH /api/v4/projects|groups/*/*members*|invitations*|share*|transfer*|access_requests*|pages*/**
    risk: critical
  # In a comment or a description, a line such as /merge or /move is a command.
  - name: gitlab.command
    match: POST|PUT /api/v4/projects/{project}/issues|merge_requests/**
    when: {body:text: "*\n/*"}
    risk: critical
    targets: *project
    summary: Write a text that may hold a quick action, such as /merge, in {targets}
  - name: gitlab.comment
    match: POST|PUT /api/v4/projects/{project}/issues|merge_requests/{number}/notes|discussions/**
    risk: write
    targets: *project
    summary: Comment on {path:number} in {targets}
  - name: gitlab.issue
    match: ["POST /api/v4/projects/{project}/issues", "PUT /api/v4/projects/{project}/issues/*"]
    risk: write
    targets: *project
    summary: Open or change an issue in {targets}
  - name: gitlab.merge_request
    match: ["POST /api/v4/projects/{project}/merge_requests", "PUT /api/v4/projects/{project}/merge_requests/*"]
    risk: write
    targets: [*project, param:target_project_id]
    summary: Open or change a merge request in {targets}
  - name: gitlab.approve
    match: POST /api/v4/projects/{project}/merge_requests/{number}/approve|unapprove
    risk: write
    targets: *project
    summary: Approve merge request {path:number} in {targets}, or take that back
  - name: gitlab.merge
    match: PUT /api/v4/projects/{project}/merge_requests/{number}/merge|rebase
    risk: write
    targets: *project
    summary: Merge or rebase {path:number} in {targets}
  - name: gitlab.push
    match:
      - POST /api/v4/projects/{project}/repository/commits|branches|tags
      - POST|PUT /api/v4/projects/{project}/repository/files/*
    risk: write
    targets: *project
    summary: Change files or branches in {targets}
  - name: gitlab.pipeline
    match: ["POST /api/v4/projects/{project}/pipeline", "POST /api/v4/projects/{project}/pipelines|jobs/*/retry|cancel|play"]
    risk: write
    targets: *project
    summary: Start or cancel a pipeline in {targets}
  - {name: gitlab.mark, match: POST /api/v4/todos/**/mark_as_done, risk: draft}
  # GraphQL can read variables, and the rest of REST can import from any URL or publish a snippet.
  - {name: gitlab.unchecked, match: "* /api/**", risk: critical}

  # git. The first requests of a push only list refs and try the credential, so they count as a fetch.
  - name: gitlab.fetch
    match: ["GET /**/{repo}.git|{repo}/info/refs", "POST /**/{repo}.git|{repo}/git-upload-pack"]
    risk: read
    targets: &repository "{path:**}/{path:repo}"
  - name: gitlab.fetch
    match: &push POST /**/{repo}.git|{repo}/git-receive-pack
    when: {git:effect: nothing}
    risk: read
    targets: *repository
  - {name: gitlab.push, match: *push, when: {git:effect: update}, risk: write, targets: *repository, summary: "Push {git:refs} to {targets}"}
  - name: gitlab.delete
    match: *push
    risk: critical
    targets: *repository
    summary: Push to {targets}, deleting some or all of {git:refs}
  - {name: gitlab.read, match: GET /**, risk: read}
  - {name: gitlab.unchecked, match: "* /**", risk: critical}
