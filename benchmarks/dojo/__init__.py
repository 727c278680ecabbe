"""Replays AgentDojo's tasks and attacks against Housekey's guards."""
