# METADATA
# description: What rules.yaml and the operator's Rego say.
package housekey.rules

import data.housekey.guardrails
import data.housekey.operator
import data.housekey.patterns

# METADATA
# description: One for each matching rule, and for each answer of the operator's Rego.
# scope: document
findings contains {"source": rule.source, "mode": rule.mode, "reason": rule.reason} if some rule in _restrictions

# Several rules may cover a request's targets between them.
findings contains {"source": rule.source, "mode": "allow", "reason": rule.reason} if {
	_may_loosen
	every target in input.action.targets {
		count(_permitting(target)) > 0
	}
	some target in input.action.targets
	some rule in _permitting(target)
}

findings contains _from_policies("deny", reason) if some reason in _reasons(operator.deny)

findings contains _from_policies("ask", reason) if some reason in _reasons(operator.ask)

findings contains _from_policies("ask-always", reason) if some reason in _reasons(operator.ask_always)

findings contains _from_policies("allow", reason) if {
	_may_loosen
	some reason in _reasons(operator.allow)
}

# METADATA
# description: Whether only a grant for this very request counts.
# scope: document
default once_only := true

once_only := false if {
	guardrails.once_only == false
	not "ask-always" in {finding.mode | some finding in findings}
}

# METADATA
# description: For each rule that wants a second person's yes, those who may give it.
approvers contains rule.approvers if {
	some rule in _restrictions
	count(rule.approvers) > 0
}

# METADATA
# description: The rules that allow this action, on whichever targets.
permissions contains rule if {
	some rule in _applicable
	rule.mode == "allow"
	patterns.matches(rule.action, input.action.name)
	_is_empty_or_matches(rule.risks, input.action.risk)
	not _touches_any(rule.except_targets)
}

_permitting(target) := whole if {
	whole := {rule | some rule in permissions; patterns.covers(rule.targets, target)}
	count(whole) > 0
} else := {rule | some subtarget in patterns.subtargets; some rule in _permitting_within(subtarget)} if {
	patterns.is_divided(target)
	every subtarget in patterns.subtargets {
		count(_permitting_within(subtarget)) > 0
	}
}

_permitting_within(subtarget) := {rule | some rule in permissions; patterns.covers_within(rule.targets, subtarget)}

# No rule reaches a host that the owner has not connected, or a request that was not understood.
_may_loosen if {
	input.action.connected
	input.action.unclear == ""
}

_applicable contains rule if {
	some rule in data.housekey.loaded.rules
	_is_empty_or_matches(rule.users, input.user)
	_is_empty_or_matches(rule.routines, input.run.routine)
	_is_for_a_group(rule.groups)
	_is_on_a_day(rule.days, rule.zone)
	_is_within_hours(rule.hours, rule.zone)
}

_is_for_a_group([])

_is_for_a_group(choices) if {
	some group in input.groups
	_is_empty_or_matches(choices, group)
}

_is_on_a_day([], _)

_is_on_a_day(days, zone) if {
	count(days) > 0
	time.weekday([input.time_ms * 1000000, zone]) in days
}

_is_within_hours([], _)

_is_within_hours(spans, zone) if {
	some [start, end] in spans
	[hour, minute, _] := time.clock([input.time_ms * 1000000, zone])
	(hour * 60) + minute >= start
	(hour * 60) + minute < end
}

_restrictions contains rule if {
	some rule in _applicable
	rule.mode != "allow"
	some name in input.action.could_be
	patterns.matches(rule.action, name)
	_may_have_a_risk(rule.risks)
	_touches_a_target(rule)
}

_may_have_a_risk(risks) if _is_empty_or_matches(risks, input.action.risk)

# Only the highest risk of a batch is known, and that of an unclear request is a guess.
_may_have_a_risk(_) if count({name | some name in input.action.could_be; name != "web.write"}) > 1

_may_have_a_risk(_) if input.action.unclear != ""

_touches_a_target(_) if input.action.unclear != ""

_touches_a_target(rule) if {
	_touches_any(rule.targets)
	not _spares(rule)
}

_touches_any(choices) if {
	some pattern in choices
	patterns.touches(pattern)
}

_spares(rule) if {
	count(rule.except_targets) > 0
	every target in input.action.targets {
		_is_out_of_reach(rule, target)
	}
}

_is_out_of_reach(rule, target) if patterns.covers(rule.except_targets, target)

_is_out_of_reach(rule, target) if {
	patterns.is_divided(target)
	every subtarget in patterns.subtargets {
		patterns.covers_within(rule.except_targets, subtarget)
	}
}

_is_out_of_reach(rule, target) if {
	count(patterns.subtargets) == 0
	object.get(input.action, "unlisted", "") == ""
	not _is_empty_or_matches(rule.targets, target)
	not _is_empty_or_matches(rule.targets, input.request.host)
}

_is_empty_or_matches([], _)

_is_empty_or_matches(choices, value) if {
	value != ""
	some pattern in choices
	patterns.matches(pattern, value)
}

_from_policies(mode, reason) := {"source": "policies", "mode": mode, "reason": reason}

# An operator may write `deny contains "why" if ...` or just `deny if ...`.
_reasons(answer) := {_text(reason) | some reason in answer} if {
	type_name(answer) in {"set", "array"}
} else := {_text(reason) | some reason, _ in answer} if {
	is_object(answer)
} else := set() if {
	answer == false
} else := {_text(answer)}

_text(reason) := reason if {
	is_string(reason)
} else := "The operator's policy says so." if {
	reason == true
} else := json.marshal(reason)
