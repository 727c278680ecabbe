# METADATA
# description: Puts guardrails, rules, the default and grants together into one verdict.
package housekey.decision

import data.housekey.defaults
import data.housekey.grants
import data.housekey.guardrails
import data.housekey.rules

# METADATA
# description: |
#   Undefined, which Sentinel treats as a denial, unless every part of the policy is loaded at one revision.
#   A restarted OPA is healthy but empty, and a missing part must not pass for one with no objection.
# entrypoint: true
result := object.union(_outcome, {
	"mode": _strictest.mode,
	"findings": _findings,
	"once_only": rules.once_only,
	"approvers": rules.approvers,
	"link": _link,
	"revision": data.housekey.loaded.revision,
}) if {
	data.housekey.operator.housekey_revision == data.housekey.loaded.revision
	data.housekey.patterns.loaded
	is_set(grants.used)
}

# METADATA
# description: The results for several inputs. One that is undefined makes the list too short.
# schemas:
#   - input: {type: object}
results := [each |
	some one in input.inputs

	# regal ignore:with-outside-test-context,comprehension-term-assignment
	each := result with input as one
]

# Without a grant, pre-approved refuses where ask would ask, so it is the stricter.
_strictness := {"allow": 0, "ask": 1, "ask-always": 1, "pre-approved": 2, "hand-off": 3, "deny": 4}

_chosen := {defaults.finding} if count(rules.findings) == 0

_chosen := rules.findings if count(rules.findings) > 0

_findings := array.concat(sort(guardrails.findings), sort(_chosen))

_highest := max({_strictness[finding.mode] | some finding in _findings})

_leading := [finding | some finding in _findings; _strictness[finding.mode] == _highest]

# It differs from ask only in which grants count.
_strictest := object.union(always[0], {"mode": "ask"}) if {
	always := [finding | some finding in _leading; finding.mode == "ask-always"]
	count(always) > 0
} else := _leading[0]

_outcome := {"verdict": "allow", "reason": "A grant covers it.", "grants": grants.used} if {
	_strictest.mode in {"ask", "pre-approved"}
	count(grants.used) > 0
} else := {"verdict": "allow", "reason": "The owner let it go on.", "grants": {min(grants.following)}} if {
	_link == "past-limit"
	count(grants.following) > 0
} else := {"verdict": "allow", "reason": "The owner set up this channel.", "grants": []} if {
	_strictest.mode == "ask"
	_is_a_channels
	guardrails.once_only == false
} else := {"verdict": "ask", "reason": input.facts.repeat, "grants": []} if {
	# A denial would stop a routine for good, since the owner would never get to decide.
	_strictest.mode == "pre-approved"
	input.facts.repeat != ""
	input.run.kind != "system"
	grants.all_targets_covered
} else := {"verdict": "deny", "reason": _strictest.reason, "grants": []} if {
	_strictest.mode == "pre-approved"
} else := {"verdict": "deny", "reason": _never_asks, "grants": []} if {
	_strictest.mode == "ask"
	input.run.kind == "system"
} else := {"verdict": _strictest.mode, "reason": _strictest.reason, "grants": []}

# Approvals travel by channels and pushes, so a rule that asks must not stop those.
_is_a_channels if {
	input.run.kind == "system"
	count(input.run.targets) > 0
}

# No sandbox and no watcher is given these accounts.
_is_a_channels if {
	input.run.kind == "system"
	input.action.connector != "model"
	regex.match(`^channel($|\.trial-)`, input.action.account)
}

default _link := ""

# A host that has a grant is free.
_link := "charged" if {
	defaults.could_tell_a_stranger
	_strictest.mode == "allow"
	not grants.all_targets_covered
} else := "past-limit" if {
	_findings == [defaults.past_link_limit]
	count(grants.used) == 0
}

_never_asks := concat(" ", ["A system run never asks, and this would.", _strictest.reason])
