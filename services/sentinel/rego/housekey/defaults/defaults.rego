# METADATA
# description: What holds when no rule and no policy has anything to say.
package housekey.defaults

import data.housekey.patterns
import data.housekey.rules

# METADATA
# description: The default's answer.
finding := _finding("ask", sprintf("The request was not understood: %s.", [input.action.unclear])) if {
	input.action.unclear != ""
} else := _finding("ask", "This link seems to unsubscribe, confirm, approve or cancel as soon as it is opened.") if {
	input.facts.acting_link
} else := _for_the_browser if {
	_for_the_browser
} else := _finding("ask", "The run has read private and untrusted data, and composed this URL itself.") if {
	could_tell_a_stranger
	input.action.name == "web.read"
	not input.facts.known_link
} else := past_link_limit if {
	could_tell_a_stranger
	input.facts.past_link_limit
} else := _finding("ask", "The run has read someone else's words, and this question goes to the public web.") if {
	input.action.name == "web.research"
	"untrusted" in input.run.labels
} else := _finding("ask", "The run has read private and untrusted data, and the service passes this on.") if {
	endswith(input.action.name, ".relay")
	input.run.kind != "system"
	_has_both_labels
} else := _finding("ask", "It is too large to be searched for links, which a later run would take as given.") if {
	input.facts.unsearchable
	"untrusted" in input.run.labels
	_stays_with_the_owner
} else := _for_memory if {
	input.action.name in {"memory.correct", "memory.forget"}
} else := _by_risk

_for_memory := _finding("ask", "The run has read someone else's words, and would change what is remembered.") if {
	"untrusted" in input.run.labels
} else := _finding("allow", "The owner has just said so.") if {
	input.action.risk == "draft"
} else := _by_risk

_by_risk := _finding("allow", "It only reads.") if {
	input.action.risk == "read"
} else := _finding("allow", "It can be undone, and nobody else sees it.") if {
	input.action.risk == "draft"
} else := _finding("allow", "It is plain text to the owner's own address.") if {
	_note_to_self
} else := _finding("ask", "The run has read untrusted data, so permission for any target no longer holds.") if {
	_has_lapsed_permission
} else := _finding("ask", "It changes something, and no rule or grant covers it.")

# METADATA
# description: The finding that permission to go on following links answers.
past_link_limit := _finding("ask", "The task has followed so many links that its choice of them could spell out data.")

# METADATA
# description: Whether the request is one by which a run under someone else's orders could send out private data.
could_tell_a_stranger if {
	input.action.name in {"web.read", "browser.act"}
	_has_both_labels
}

_has_both_labels if {
	every label in {"private", "untrusted"} {
		label in input.run.labels
	}
}

_for_the_browser := _finding("allow", "It is the page's own traffic, and the browser cannot act as the owner.") if {
	input.facts.browsing in {"submit", "background"}
	input.facts.anonymous_browser
	input.facts.known_link
} else := _finding("allow", "The owner has taken over the browser.") if {
	input.action.name == "browser.by_hand"
} else := _finding("allow", "The owner stored this site's login.") if {
	input.action.name in {"browser.visit", "browser.sign_in"}
} else := _finding("ask", "The site gets what is typed. A yes covers all further entries there, too.") if {
	input.action.name == "browser.enter"
	_has_both_labels
}

_finding(mode, reason) := {"source": "default", "mode": mode, "reason": reason}

_stays_with_the_owner if input.action.risk == "draft"

_stays_with_the_owner if _note_to_self

_has_lapsed_permission if {
	some permissions in [rules.permissions, input.grants]
	some permission in permissions
	some pattern in permission.targets
	not patterns.holds(pattern)
}

_note_to_self if {
	input.action.connected
	input.action.plain_text
	every target in input.action.targets {
		lower(target) in input.facts.own_targets
	}
}
