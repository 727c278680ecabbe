package housekey.defaults_test

import data.support

both := support.labels(["private", "untrusted"])

test_the_risk_decides[risk] if {
	some risk, expected in {"read": "allow", "draft": "allow", "write": "ask", "critical": "ask"}
	support.verdict([support.action("acme.any", risk), both], []) == expected
}

test_one_label_does_not_stop_browsing[label] if {
	some label in {"private", "untrusted"}
	support.verdict([support.web("web.read", "read"), support.labels([label])], []) == "allow"
}

test_with_both_labels_a_composed_url_asks if support.verdict([support.web("web.read", "read"), both], []) == "ask"

test_with_both_labels_a_given_link_is_followed if {
	support.verdict([support.web("web.read", "read"), both, {"facts": {"known_link": true}}], []) == "allow"
}

test_with_both_labels_a_read_that_is_passed_on_asks if {
	relay := support.action("acme.relay", "read")
	support.verdict([relay, both], []) == "ask"
	support.verdict([relay, support.labels(["private"])], []) == "allow"
	support.verdict([relay, both, {"run": {"kind": "system", "actions": ["acme.relay"]}}], []) == "allow"
}

test_a_package_is_fetched_under_any_labels if {
	support.verdict([support.web("package.fetch", "read"), both], []) == "allow"
}

test_a_read_that_was_not_understood_asks if {
	support.verdict([support.action("acme.read", "read"), {"action": {"unclear": "why"}}], []) == "ask"
}

test_only_plain_text_only_to_the_owner_passes if {
	own := {"facts": {"own_targets": ["ana@example.com"]}}
	plain := {"action": {"plain_text": true}}
	support.verdict([own, plain, both], []) == "allow"
	support.verdict([own], []) == "ask"
	support.verdict([own, plain, {"action": {"connected": false}}], []) == "ask"
	support.verdict([own, plain, {"action": {"targets": ["ana@example.com", "bo@example.com"]}}], []) == "ask"
}

test_the_reason_tells_of_permission_that_has_lapsed if {
	contains(support.decide([both], [support.rule("acme.send", "allow", {})], {}).reason, "no longer holds")
	anyone := support.grant({"targets": ["*"], "wildcards": true})
	contains(support.decide([both, anyone], [], {}).reason, "no longer holds")
	contains(support.decide([both, support.grant({"expire_ms": 1})], [], {}).reason, "no rule or grant")
}
