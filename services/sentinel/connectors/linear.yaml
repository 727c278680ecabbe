name: linear
description: Issues, projects and documents in Linear
hosts: [api.linear.app]
credential: {env: LINEAR_TOKEN}
check:
  method: POST
  path: /graphql
  headers: {Authorization: "{token}", Content-Type: application/json}
  body: '{"query": "{ viewer { email } }"}'
  account: data.viewer.email
setup: |
  In Linear, open Settings, Security & access, and create a personal API key. Give it Read, or Read and Write, and
  only the teams that the agent needs.
skill: |
  Use curl -H "Authorization: $LINEAR_TOKEN" https://api.linear.app/graphql --json '{"query": QUERY, "variables": {...}}'
  Read: { viewer { assignedIssues { nodes { id identifier title state { name } } } } }, issue(id: "ENG-1"),
  searchIssues(term: TEXT), teams, workflowStates. Write, one kind of mutation for each request:
  issueCreate(input: {teamId, title, description}), issueUpdate(id, input: {stateId}), commentCreate(input: {issueId, body}),
  each with { success }.
actions:
  - {name: linear.credential, match: "* /oauth/**", risk: critical, hand_off: true}
  - name: linear.credential
    match: &graphql GET|POST /graphql
    graphql: mutation *Auth|*AuthChallenge|*apiKey*|oauth*|*AccessKey*|logout*|*Session|*Sessions|passkey*|integration*|*Connect|*Rotate*|userUnlink*
    risk: critical
    hand_off: true
  # These return a secret, or send a notification.
  - name: linear.credential
    match: *graphql
    graphql: query webhook*|oauth*|apiKey*|emailIntake*|organizationInvite*|pushSubscription*
    risk: critical
    hand_off: true
  # A team leads to its webhooks too.
  - {name: linear.credential, match: *graphql, graphql: query, when: {body:text: "*webhooks*"}, risk: critical, hand_off: true}
  - {name: linear.read, match: *graphql, graphql: query, risk: read}
  - {name: linear.delete, match: *graphql, graphql: mutation *Delete*|customerMerge, risk: critical}
  - {name: linear.forward, match: *graphql, graphql: mutation webhook*|pushSubscription*|*FromUrl|*Import*|*Export*, risk: critical}
  - name: linear.access
    match: *graphql
    graphql: mutation *organization*|user*|team*|*Share|*Access|emailIntake*
    risk: critical
  - name: linear.issue
    match: *graphql
    graphql: mutation issueCreate
    risk: write
    targets: graphql:input.teamId
    summary: Open the issue {graphql:input.title} in the team {targets} in Linear
  - name: linear.issue
    match: *graphql
    graphql: mutation issueUpdate|issueArchive|issueUnarchive|issueAddLabel|issueRemoveLabel
    risk: write
    targets: [graphql:id, graphql:input.teamId]
    summary: Change {targets} in Linear
  - name: linear.comment
    match: *graphql
    graphql: mutation commentCreate
    risk: write
    targets: [graphql:input.issueId, graphql:input.parentId, graphql:input.projectUpdateId, graphql:input.documentContentId]
    summary: Comment {graphql:input.body} on {targets} in Linear
  - {name: linear.plan, match: *graphql, graphql: mutation project*|cycle*|document*|initiative*, risk: write}
  - {name: linear.mark, match: *graphql, graphql: mutation notificationUpdate|notificationMark*, risk: draft}
