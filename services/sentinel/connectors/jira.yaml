name: jira
description: Issues, boards and sprints in Jira Cloud or Data Center
paths: [/rest/api, /rest/agile]
credential: {env: JIRA_TOKEN}
check: {path: /rest/api/2/myself, account: emailAddress displayName}
setup: |
  Name your site with --host, as in acme.atlassian.net, and your mail address with --user. Create an API token without
  scopes at https://id.atlassian.com/manage-profile/security/api-tokens. For Data Center, give a personal access token
  and no --user.
skill: |
  Use curl -u "$JIRA_TOKEN_USER:$JIRA_TOKEN", or with no user -H "Authorization: Bearer $JIRA_TOKEN", under /rest/api/2
  on its host. Search: GET /search/jql?fields=summary,status with --url-query "jql=assignee=currentUser()"; Data Center
  has /search. Read: GET /issue/KEY. Add: POST /issue with --json '{"fields": {"project": {"key": KEY}, "issuetype":
  {"name": "Task"}, "summary": TEXT}}'. Change: PUT /issue/KEY with "fields". Comment: POST /issue/KEY/comment with "body".
  Change its status: GET /issue/KEY/transitions, then POST there {"transition": {"id": ID}}.
actions:
  - name: jira.read
    match:
      - GET /**
      - POST /rest/api/*/search/**
      - POST /rest/api/*/issue|changelog/bulkfetch
      - POST /rest/api/*/comment|worklog/list
      - POST /rest/api/*/jql/parse|match
    risk: read
  - name: jira.delete
    match: [DELETE /**, POST /**/delete, POST /rest/api/*/redact, POST|PUT /rest/api/*/version/*/removeAndSwap|mergeto/**]
    risk: critical
  - {name: jira.forward, match: ["* /rest/api/*/webhook/**", POST /rest/api/*/issue/*/notify], risk: critical}
  - name: jira.comment
    match: POST|PUT /rest/api/*/issue/{issue}/comment|worklog/**
    risk: write
    targets: path:issue
    summary: Comment or log work on {targets} in Jira
  - name: jira.issue
    match: POST /rest/api/*/issue
    risk: write
    targets: [json:fields.project.key, json:fields.project.id]
    summary: Open the issue {json:fields.summary} in {targets} in Jira
  - {name: jira.admin, match: "* /rest/api/*/issue/archive|unarchive|bulk|properties/**", risk: critical}
  - name: jira.issue
    match:
      - PUT /rest/api/*/issue/{issue}
      - POST|PUT /rest/api/*/issue/{issue}/assignee|transitions|attachments|watchers|votes|remotelink
    risk: write
    targets: path:issue
    summary: Change {targets} in Jira
  - name: jira.issue
    match: POST /rest/api/*/issueLink
    risk: write
    targets: [json:inwardIssue.key, json:outwardIssue.key, json:inwardIssue.id, json:outwardIssue.id]
    summary: Link {targets} in Jira
  - {name: jira.plan, match: [POST|PUT /rest/agile/*/sprint|backlog|epic|issue/**, POST|PUT /rest/api/*/version/**], risk: write}
  # The rest is users, permissions, sharing, workflows and settings.
  - {name: jira.admin, match: "* /**", risk: critical}
