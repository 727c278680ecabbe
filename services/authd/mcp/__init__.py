"""Hosted MCP servers: signing in to one, and the tools that its owner has pinned."""
