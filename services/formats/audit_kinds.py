"""The kinds of entry on the audit log. docs/operating/audit.md says when each is made."""

AUDIT_KINDS = (
    *("decision", "polls", "approval", "grant", "replay", "mark", "connection", "delegation"),
    *("user", "restore", "erasure", "inspection"),
)
