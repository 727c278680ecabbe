name: github
description: Repositories, issues and pull requests, over REST, GraphQL and git
hosts: [api.github.com, github.com, uploads.github.com, raw.githubusercontent.com, media.githubusercontent.com]
public_hosts: [api.github.com, github.com, raw.githubusercontent.com, media.githubusercontent.com]
# Where Enterprise Server keeps its APIs.
prefixes: [/api/v3, /api/uploads, /api]
credential: {env: GITHUB_TOKEN}
check: {path: /user, own_server_path: /api/v3/user, account: login}
setup: |
  Create a fine-grained token at https://github.com/settings/personal-access-tokens/new (on Enterprise Server,
  under Settings, Developer settings). Pick the repositories, then Contents, Issues and Pull requests: read-only
  to read, or read and write to act. When the token expires, connect again.
oauth:
  authorize_url: https://github.com/login/oauth/authorize
  token_url: https://github.com/login/oauth/access_token
  device_url: https://github.com/login/device/code
  revoke_url: "https://api.github.com/applications/{client_id}/token"
  read_scopes: read:user read:org
  act_scopes: repo read:user read:org
  setup: |
    Register an OAuth app at https://github.com/settings/applications/new with the callback URL http://127.0.0.1/
    and generate a client secret. For --device, also tick "Enable Device Flow".
  warning: |
    GitHub has no OAuth scope that only reads private repositories: "read" sees public ones, and "read and act"
    reaches all of yours. A fine-grained token (--token-stdin) can be narrower than either.
skill: |
  git clone, fetch and push work as they are with https:// URLs. SSH does not.
  REST: curl -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/repos/OWNER/REPO/issues
  One file: the same header at https://raw.githubusercontent.com/OWNER/REPO/BRANCH/PATH, or for a file in LFS at
  https://media.githubusercontent.com/media/OWNER/REPO/BRANCH/PATH
  Send bodies with --json, to /graphql too. Make one kind of mutation per request.
  On Enterprise Server, REST is under /api/v3 and GraphQL at /api/graphql, on its own host.
  A push that fails with HTTP 403 may be waiting for the owner. Once approved, repeat it without changing the commits.
actions:
  # Files, and those kept in LFS. Their paths are no API's, so none of the entries below may apply.
  - {name: github.read, host: raw.githubusercontent.com, match: "GET /{owner}/{repo}/**", risk: read, targets: &repository "{path:owner}/{path:repo}"}
  - {name: github.read, host: media.githubusercontent.com, match: "GET /media/{owner}/{repo}/**", risk: read, targets: *repository}

  # A repository's settings, such as whether it is public. Before git, since one may be named git-upload-pack.
  - name: github.access
    match: POST|PATCH /repos/{owner}/{repo}
    risk: critical
    targets: *repository

  # git. The first requests of a push only list refs and try the credential, so they count as a fetch.
  - name: github.fetch
    match:
      - GET /{owner}/{repo}.git|{repo}/info/refs
      - POST /{owner}/{repo}.git|{repo}/git-upload-pack
    risk: read
    targets: *repository
  - name: github.fetch
    match: &push POST /{owner}/{repo}.git|{repo}/git-receive-pack
    when: {git:effect: nothing}
    risk: read
    targets: *repository
  - name: github.push
    match: *push
    when: {git:effect: update}
    risk: write
    targets: *repository
    summary: Push {git:refs} to {targets}
  - name: github.delete
    match: *push
    risk: critical
    targets: *repository
    summary: Push to {targets}, deleting some or all of {git:refs}
  # These only say where files are kept, or whether they are locked. A file goes to another host, where it asks.
  - name: github.fetch
    match: ["POST /{owner}/{repo}.git/info/lfs/objects/batch", "POST /{owner}/{repo}.git/info/lfs/locks/verify"]
    risk: read
    targets: *repository

  - name: github.credential
    match:
      - "* /login|authorizations|applications|app-manifests|credentials/**"
      - POST /app/installations/*/access_tokens
      - POST /**/actions/runners/registration-token|remove-token|generate-jitconfig
      - POST|PUT|PATCH|DELETE /user/keys|gpg_keys|ssh_signing_keys|emails/**
      - POST|PUT|PATCH|DELETE /repos/*/*/keys/**
      - POST|PUT|PATCH|DELETE /orgs/*/personal-access-token*|private-registries/**
      - PUT|DELETE /repos/*/*/actions|agents|codespaces|dependabot/secrets/**
      - PUT|DELETE /repos/*/*/environments/*/secrets/**
      - PUT|DELETE /orgs/*/actions|agents|codespaces|dependabot/secrets/**
      - PUT|DELETE /user/codespaces/secrets/**
      # An alert holds the secret that was found.
      - GET /repos/*/*/secret-scanning/alerts/**
      - GET /orgs|organizations|repositories|enterprises/*/secret-scanning/alerts/**
    risk: critical
    hand_off: true
  - name: github.security
    match:
      - POST|PUT|PATCH|DELETE /repos/*/*/rulesets|secret-scanning|environments|vulnerability-alerts/**
      - POST|PUT|PATCH|DELETE /repos/*/*/actions/permissions|policies|oidc/**
      - POST|PUT|PATCH|DELETE /repos/*/*/branches/**/protection
      - POST|PUT|PATCH|DELETE /repos/*/*/branches/**/protection/*
      - POST|PUT|PATCH|DELETE /repos/*/*/branches/**/protection/*/*
      - POST|PUT|PATCH|DELETE /orgs/*/rulesets|secret-scanning|code-security|security-managers|settings/**
      - POST|PUT|PATCH|DELETE /orgs/*/actions/permissions|policies|oidc/**
      - POST /orgs/*/*/enable_all|disable_all
      - POST|PUT|PATCH|DELETE /enterprises|admin/**
      # By number, these reach every route of a repository or an organisation under another spelling.
      - POST|PUT|PATCH|DELETE /repositories|organizations/**
    risk: critical
    hand_off: true
  - name: github.forward
    match:
      - POST|PUT|PATCH /repos/*/*/hooks/**
      - POST|PUT|PATCH /orgs/*/hooks/**
      - PATCH /app/hook/config
    risk: critical
  - name: github.access
    match:
      - POST|PUT|PATCH /repos/*/*/collaborators|invitations|transfer|pages/**
      - POST|PATCH /orgs/*
      - POST|PUT|PATCH /orgs/*/invitations|memberships|outside_collaborators|organization-roles|teams/**
      - POST|PUT|PATCH /teams/**
      - PUT /user/installations/**
    risk: critical
  - name: github.pay
    match:
      - POST /user/codespaces
      - POST /repos/*/*/codespaces
      - POST /repos/*/*/pulls/*/codespaces
      - POST /orgs/*/copilot/billing/*
      - POST|PATCH /orgs/*/actions/hosted-runners/**
    risk: critical

  - name: github.comment
    match:
      - POST /repos/{owner}/{repo}/issues|pulls|commits/{number}/comments
      - POST /repos/{owner}/{repo}/pulls/{number}/comments/*/replies
    risk: write
    targets: *repository
    summary: Comment on {path:number} in {targets}
  - name: github.issue
    match:
      - POST /repos/{owner}/{repo}/issues
      - POST|PATCH /repos/{owner}/{repo}/issues/*
      - POST|PUT|DELETE /repos/{owner}/{repo}/issues/*/labels|assignees
      - DELETE /repos/{owner}/{repo}/issues/*/labels/*
    risk: write
    targets: *repository
    summary: Open or change an issue in {targets}
  - name: github.pull_request
    match:
      - POST /repos/{owner}/{repo}/pulls
      - POST|PATCH /repos/{owner}/{repo}/pulls/*
      - POST|DELETE /repos/{owner}/{repo}/pulls/*/requested_reviewers
    risk: write
    targets: *repository
    summary: Open or change a pull request in {targets}
  # An approval can be the last thing that an automatic merge waits for.
  - name: github.approve
    match: &reviews
      - POST /repos/{owner}/{repo}/pulls/{number}/reviews
      - POST /repos/{owner}/{repo}/pulls/{number}/reviews/*/events
    when: {param:event: "*approve*"}
    risk: write
    targets: *repository
    summary: Approve pull request {path:number} in {targets}
  - name: github.review
    match: *reviews
    risk: write
    targets: *repository
    summary: Review pull request {path:number} in {targets}
  - name: github.merge
    match:
      - PUT /repos/{owner}/{repo}/pulls/*/merge|merge-async|update-branch
      - POST /repos/{owner}/{repo}/merges|merge-upstream
    risk: write
    targets: *repository
    summary: Merge in {targets}
  - name: github.push
    match:
      - PUT|DELETE /repos/{owner}/{repo}/contents/**
      - POST|PATCH /repos/{owner}/{repo}/git/**
    risk: write
    targets: *repository
    summary: Change files or branches in {targets}
  - name: github.workflow
    match:
      - POST /repos/{owner}/{repo}/dispatches
      - POST /repos/{owner}/{repo}/actions/workflows|runs|jobs/*/*
    risk: write
    targets: *repository
    summary: Start, approve or cancel a workflow in {targets}
  - name: github.release
    match: POST|PATCH /repos/{owner}/{repo}/releases/**
    risk: write
    targets: *repository
    summary: Publish or change a release in {targets}
  - name: github.mark
    match:
      - PUT /notifications
      - PUT /repos/*/*/notifications
      - PATCH /notifications/threads/*
    risk: draft
  - {name: github.delete, match: "DELETE /repos/{owner}/{repo}/**", risk: critical, targets: *repository}
  - {name: github.delete, match: [DELETE /**, POST /**/attestations/delete-request], risk: critical}

  # GraphQL names most things by an opaque id, which is then the target.
  - {name: github.credential, match: POST /graphql, graphql: mutation regenerate*, risk: critical, hand_off: true}
  - name: github.security
    match: POST /graphql
    graphql: mutation *Enterprise*|*IpAllowList*|*ProtectionRule|*Ruleset|*Environment|*Setting|*VerifiableDomain
    risk: critical
    hand_off: true
  - name: github.access
    match: POST /graphql
    graphql: mutation *Collaborator*|*MigratorRole|*Migration|updateTeamsRepository|updateRepository|transfer*|access*
    risk: critical
  - {name: github.pay, match: POST /graphql, graphql: mutation *Sponsor*, risk: critical}
  # A ref is deleted by updating it to nothing.
  - {name: github.delete, match: POST /graphql, graphql: mutation delete*|updateRefs, risk: critical}
  - name: github.comment
    match: POST /graphql
    graphql: mutation addComment|addDiscussionComment
    risk: write
    targets: [graphql:input.subjectId, graphql:input.discussionId]
  - name: github.issue
    match: POST /graphql
    graphql: mutation createIssue|updateIssue|closeIssue|reopenIssue
    risk: write
    targets: [graphql:input.repositoryId, graphql:input.issueId, graphql:input.id]
  - name: github.pull_request
    match: POST /graphql
    graphql: mutation createPullRequest|updatePullRequest|closePullRequest|reopenPullRequest
    risk: write
    targets: [graphql:input.repositoryId, graphql:input.pullRequestId]
  - {name: github.review, match: POST /graphql, graphql: mutation *PullRequestReview*, risk: write}
  - name: github.merge
    match: POST /graphql
    graphql: mutation merge*|enablePullRequestAutoMerge|enqueuePullRequest|updatePullRequestBranch
    risk: write
  - name: github.push
    match: POST /graphql
    graphql: mutation createCommitOnBranch|createRef|updateRef|createLinkedBranch|revertPullRequest
    risk: write
  - {name: github.read, match: GET|POST /graphql, graphql: query, risk: read}

  - {name: github.read, match: "GET /repos/{owner}/{repo}/**", risk: read, targets: *repository}
  - {name: github.read, match: [GET /**, POST /markdown], risk: read}
