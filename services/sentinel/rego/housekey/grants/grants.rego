# METADATA
# description: Which of the owner's grants let this request pass.
package housekey.grants

import data.housekey.patterns
import data.housekey.rules

# METADATA
# description: The grants to use, or none. A once grant goes first, so that it is not left over for a second send.
# scope: document
default used := set()

used := {min(_once)} if {
	count(_once) > 0
} else := {id | some target in input.action.targets; some id in _needed_for(target)} if {
	rules.once_only == false
	all_targets_covered
}

# METADATA
# description: Whether standing grants reach every target, even if a guardrail wants a fresh yes.
all_targets_covered if {
	every target in input.action.targets {
		count(_needed_for(target)) > 0
	}
}

# METADATA
# description: The grants that lift the limit on given links.
following contains grant.id if {
	some grant in input.grants
	grant.action == "web.follow"
	_unexpired(grant)
	_in_scope(grant)
	_covers(grant, "links")
}

_live contains grant if {
	some grant in input.grants
	grant.action == input.action.name
	grant.account in {"*", input.action.account}
	_unexpired(grant)
}

_unexpired(grant) if grant.expire_ms == null

_unexpired(grant) if grant.expire_ms > input.time_ms

_once contains grant.id if {
	some grant in _live
	grant.scope == "once"
	grant.scope_id == input.request.digest
	grant.targets == input.action.targets

	# The owner's yes may be older than the rule.
	every choices in rules.approvers {
		choices in grant.seconded
	}
}

_needed_for(target) := {min(_covering(target))} if {
	count(_covering(target)) > 0
} else := {min(_covering_within(subtarget)) | some subtarget in patterns.subtargets} if {
	patterns.is_divided(target)
	every subtarget in patterns.subtargets {
		count(_covering_within(subtarget)) > 0
	}
}

_covering_within(subtarget) := {grant.id |
	some grant in _live
	_in_scope(grant)
	_covers_within(grant, subtarget)
}

_covers_within(grant, subtarget) if {
	grant.wildcards
	patterns.covers_within(grant.targets, subtarget)
}

_covers_within(grant, subtarget) if {
	grant.wildcards == false
	_covers(grant, concat("#", [input.action.targets[0], subtarget]))
}

_covering(target) := {grant.id |
	some grant in _live
	_in_scope(grant)
	_covers(grant, target)
}

_in_scope(grant) if grant.scope == "always"

_in_scope(grant) if [grant.scope, grant.scope_id] == ["task", input.run.id]

# A task's children share its limit on links.
_in_scope(grant) if [grant.action, grant.scope, grant.scope_id] == ["web.follow", "task", input.run.parent]

_in_scope(grant) if [grant.scope, grant.scope_id] == ["session", input.run.conversation]

_in_scope(grant) if {
	[grant.scope, grant.scope_id] == ["routine", input.run.routine_id]
	grant.routine_revision == input.run.routine_revision
}

# Whatever a run could vary in a question, even the case of its letters, would reach the web.
_covers(grant, target) if {
	grant.action == "web.research"
	target in grant.targets
}

_covers(grant, target) if {
	grant.action != "web.research"
	grant.wildcards
	patterns.covers(grant.targets, target)
}

# A target that came from a request may hold a `*` of the sandbox's choosing, so it is compared as text.
_covers(grant, target) if {
	grant.action != "web.research"
	grant.wildcards == false
	some granted in grant.targets
	lower(granted) == lower(target)
}
