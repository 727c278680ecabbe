name: notion
description: Notion's pages, databases and comments
hosts: [api.notion.com]
credential: {env: NOTION_TOKEN}
check: {path: /v1/users/me, headers: {Notion-Version: "2025-09-03"}, account: bot.workspace_name name}
setup: |
  Create an internal integration at https://www.notion.so/profile/integrations and copy its secret. Give it
  "Read content" to read; add "Update content", "Insert content" and the comment capabilities to act.
  It sees only the pages that you add it to, under Connections in a page's menu, and the pages below them.
skill: |
  Use curl -H "Authorization: Bearer $NOTION_TOKEN" -H "Notion-Version: 2025-09-03" under https://api.notion.com/v1
  Search: POST /search with --json '{"query": TEXT}'. Read: GET /pages/ID and GET /blocks/ID/children.
  A database lists its data sources; get the rows with POST /data_sources/ID/query.
  Add a page: POST /pages with a parent and properties. Append to one: PATCH /blocks/ID/children.
actions:
  - {name: notion.credential, match: ["* /v1/oauth/**", "* /v1/*/*/vaults/**"], risk: critical, hand_off: true}
  - name: notion.read
    match: [GET /v1/**, POST /v1/search, POST /v1/data_sources|databases/*/query]
    risk: read
  - {name: notion.pay, match: [PATCH /v1/agents/*/credit_limit, POST /v1/agents/batch], risk: critical}
  - {name: notion.delete, match: DELETE /v1/comments|views|agents/*, risk: critical}
  - name: notion.delete
    match: PATCH /v1/pages/{id}
    when: {json:erase_content: "true"}
    risk: critical
    targets: path:id
    summary: Erase the content of the Notion page {targets}
  - name: notion.trash
    match: DELETE /v1/blocks/{id}
    risk: write
    targets: path:id
    summary: &trash Move {targets} to Notion's trash
  - name: notion.trash
    match: &change PATCH /v1/pages|blocks|databases|data_sources/{id}
    when: {json:in_trash: "true"}
    risk: write
    targets: path:id
    summary: *trash
  # The older name of in_trash.
  - {name: notion.trash, match: *change, when: {json:archived: "true"}, risk: write, targets: path:id, summary: *trash}
  - name: notion.edit
    match:
      - *change
      - PATCH /v1/blocks/{id}/children
      - PATCH /v1/pages/{id}/markdown
    risk: write
    targets: path:id
    summary: Change {targets} in Notion
  - name: notion.create
    match: POST /v1/pages|databases|data_sources
    risk: write
    targets: [json:parent.page_id, json:parent.database_id, json:parent.data_source_id]
    summary: Add a page or a database under {targets} in Notion
  - name: notion.comment
    match: POST /v1/comments
    risk: write
    targets: [json:parent.page_id, json:parent.block_id, json:discussion_id]
    summary: Comment on {targets} in Notion
