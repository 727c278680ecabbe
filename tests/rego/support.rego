# METADATA
# description: One ordinary request, and a way to ask for the decision on a variation of it.
package support

import data.housekey.decision

# METADATA
# description: A clean chat run sends a message on a connected service, with no grant.
usual := {
	"user": "owner",
	"time_ms": 1000,
	"action": {
		"name": "acme.send",
		"could_be": ["acme.send"],
		"risk": "write",
		"targets": ["ana@example.com"],
		"connector": "acme",
		"connected": true,
		"account": "default",
		"hand_off": false,
		"unclear": "",
		"plain_text": false,
		"catch_all": false,
	},
	"request": {"method": "POST", "host": "api.acme.test", "path": "/messages", "query": {}, "digest": "d1"},
	"run": {
		"id": "run1",
		"parent": "",
		"kind": "chat",
		"labels": [],
		"actions": [],
		"targets": [],
		"conversation": "con1",
		"routine": "",
		"routine_id": "",
		"routine_revision": 0,
	},
	"facts": {
		"objection": "",
		"paused": false,
		"repeat": "",
		"wrong_port": false,
		"wrong_path": false,
		"known_link": false,
		"past_link_limit": false,
		"acting_link": false,
		"unsearchable": false,
		"presented": [],
		"sensitive_targets": [],
		"own_targets": [],
	},
	"grants": [],
}

# METADATA
# description: The decision on the usual request with these changes, under these rules and this operator's package.
decide(changes, rules, operator) := result if {
	request := object.union_n(array.concat([usual], changes))
	loaded := {"revision": "r1", "rules": rules}
	answers := object.union({"housekey_revision": "r1"}, operator)
	result := decision.result with input as request
		with data.housekey.loaded as loaded
		with data.housekey.operator as answers
}

# METADATA
# description: The verdict alone, with no Rego of the operator's.
verdict(changes, rules) := decide(changes, rules, {}).verdict

# METADATA
# description: A change to another action.
action(name, risk) := {"action": {"name": name, "could_be": [name], "risk": risk}}

# METADATA
# description: A change to a host that is not connected.
web(name, risk) := object.union(action(name, risk), {"action": {"connected": false, "targets": ["web.test"]}})

# METADATA
# description: A change to the run's labels.
labels(names) := {"run": {"labels": names}}

# METADATA
# description: A rule as Sentinel loads it.
rule(pattern, mode, more) := object.union(
	{
		"action": pattern, "mode": mode, "source": "rules", "reason": mode,
		"targets": ["*"], "except_targets": [], "risks": [],
		"users": [], "groups": [], "routines": [], "approvers": [],
		"days": [], "hours": [], "zone": "UTC",
	},
	more,
)

# METADATA
# description: A change that adds one grant. Unchanged, it covers the usual request.
grant(more) := {"grants": [object.union(
	{
		"id": "g1",
		"action": "acme.send",
		"targets": ["ana@example.com"],
		"wildcards": false,
		"account": "*",
		"scope": "always",
		"scope_id": "",
		"routine_revision": 0,
		"expire_ms": null,
	},
	more,
)]}
