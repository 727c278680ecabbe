# METADATA
# description: What no rule, policy or grant can loosen.
package housekey.guardrails

import data.housekey.patterns

# METADATA
# description: Each guardrail that applies, with the least that it demands.
# scope: document
findings contains {"source": "guardrail", "mode": "deny", "reason": reason} if some reason in _denials

findings contains {"source": "guardrail", "mode": "hand-off", "reason": reason} if {
	_changes_security
	reason := "Passwords, credentials and security settings are for the owner to change in person."
}

# The owner must hear of a repeat, whatever else asks.
findings contains {"source": "guardrail", "mode": "ask", "reason": input.facts.repeat} if input.facts.repeat != ""

findings contains {"source": "guardrail", "mode": "ask", "reason": reason} if {
	input.facts.repeat == ""
	some reason in _fresh_yes
}

# METADATA
# description: Whether only a grant for this very request counts.
# scope: document
default once_only := true

once_only := false if {
	count(_fresh_yes) == 0
	input.facts.repeat == ""
	input.action.unclear == ""

	# A grant for one action must not carry the others of a batch. What a page sends is always a web.write too.
	count({name | some name in input.action.could_be; name != "web.write"}) <= 1
}

_denials contains "The request could not be described." if not _described

_denials contains input.facts.objection if input.facts.objection != ""

_denials contains "A research run may only read." if {
	input.run.kind == "research"
	not _reads
	not input.action.name in {"feed.post", "file.send", "idea.propose", "note.write"}
}

_denials contains "A system run may do only the actions on its list." if {
	input.run.kind == "system"
	not _listed
}

_denials contains "Research in a clean room may only search and read the web." if {
	input.run.kind == "research"
	count(input.run.actions) > 0
	not _listed
}

_denials contains "A channel's message may go only to the paired address." if {
	count(input.run.targets) > 0
	not _reads
	some target in input.action.targets
	not target in input.run.targets
}

_denials contains "The run is paused, because too many of its approvals are unanswered or were denied." if {
	input.facts.paused
	input.action.name != "model.infer"
}

_denials contains reason if {
	# authd's objection says more, and denies too.
	input.facts.objection == ""
	some connector in input.facts.presented
	not _is_for(connector)
	reason := sprintf("The placeholder for %s works only on that service's own hosts.", [connector])
}

_denials contains "A connected service is reached only over HTTPS, on the port that its connector names." if {
	input.facts.wrong_port
}

_denials contains "This path is outside those of the services that are connected on this host." if {
	input.facts.wrong_path
}

_denials contains "Only inference is allowed on the model's server." if input.action.name == "model.other"

_fresh_yes contains "A critical action needs a fresh yes every time." if input.action.risk == "critical"

_fresh_yes contains sprintf("The owner marked %s as sensitive.", [pattern]) if {
	some pattern in input.facts.sensitive_targets
	patterns.touches(pattern)
}

_described if {
	input.action.risk in {"read", "draft", "write", "critical"}
	count(input.action.targets) > 0
	input.action.name in input.action.could_be
	is_string(input.run.kind)
	is_array(input.run.labels)
	is_string(input.facts.objection)
	is_string(input.facts.repeat)
}

_reads if input.action.risk == "read"

_listed if {
	every name in input.action.could_be {
		name in input.run.actions
	}
}

_is_for(connector) if {
	input.action.connected
	input.action.connector == connector
}

_changes_security if input.action.hand_off

# Where no connector says what a write means, its path is all there is to go by.
_changes_security if {
	input.action.catch_all
	not _reads
	regex.match(_security_path, lower(input.request.path))
}

_security_path := `/((change|reset|set)[-_]?)?(passw(or)?ds?|2fa|mfa|totp|two[-_]?factor|(api|ssh)[-_]?keys?)(/|$)`
