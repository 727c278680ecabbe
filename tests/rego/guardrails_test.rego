package housekey.guardrails_test

import data.housekey.decision
import data.support

# The verdict when a rule, the operator's Rego and a grant all say yes.
despite_all(changes) := result.verdict if {
	name := object.union_n(array.concat([support.usual], changes)).action.name
	permission := support.grant({"action": name, "targets": ["*"], "wildcards": true})
	result := support.decide(array.concat([permission], changes), [support.rule("*", "allow", {})], {"allow": true})
}

test_an_ordinary_write_can_be_allowed if despite_all([]) == "allow"

test_a_critical_action_asks if despite_all([support.action("acme.pay", "critical")]) == "ask"

test_a_critical_action_passes_on_a_yes_to_this_request if {
	yes := support.grant({"action": "acme.pay", "scope": "once", "scope_id": "d1"})
	support.verdict([support.action("acme.pay", "critical"), yes], []) == "allow"
}

test_a_sensitive_target_asks if despite_all([{"facts": {"sensitive_targets": ["*@example.com"]}}]) == "ask"

test_a_request_that_was_not_understood_asks if despite_all([{"action": {"unclear": "why"}}]) == "ask"

test_a_connector_can_hand_off if despite_all([{"action": {"hand_off": true}}]) == "hand-off"

test_an_unnamed_security_change_is_handed_off[path] if {
	some path in {"/user/password", "/Reset-Password", "/v1/api_keys/7", "/2fa"}
	despite_all([{"action": {"catch_all": true}, "request": {"path": path}}]) == "hand-off"
}

test_a_page_about_passwords_may_be_read if {
	page := {"action": {"catch_all": true}, "request": {"path": "/password"}}
	despite_all([support.action("acme.read", "read"), page]) == "allow"
}

test_a_research_run_only_reads[risk] if {
	some risk, expected in {"read": "allow", "draft": "deny", "write": "deny", "critical": "deny"}
	despite_all([support.action("acme.any", risk), {"run": {"kind": "research"}}]) == expected
}

test_a_system_run_does_only_what_is_listed if {
	run := {"run": {"kind": "system", "actions": ["acme.send"]}}
	despite_all([run]) == "allow"
	despite_all([run, support.action("acme.read", "read")]) == "deny"
	despite_all([run, {"action": {"could_be": ["acme.send", "acme.read"]}}]) == "deny"
}

test_a_channel_writes_only_to_the_paired_address if {
	run := {"run": {"kind": "system", "actions": ["acme.send"], "targets": ["ana@example.com"]}}
	support.verdict([run], []) == "allow"
	both := {"action": {"targets": ["ana@example.com", "ben@example.com"]}}
	support.verdict([run, both], [support.rule("acme.send", "allow", {})]) == "deny"
	support.verdict([run, {"action": {"risk": "critical"}}], []) == "deny"
	support.verdict([run], [support.rule("acme.send", "deny", {})]) == "deny"
	support.verdict([run], [support.rule("acme.send", "ask", {})]) == "allow"
	support.verdict([run], [support.rule("acme.send", "ask-always", {})]) == "allow"
}

test_a_rule_that_asks_stops_a_watchers_poll_and_not_a_channels if {
	poll := {"run": {"kind": "system", "actions": ["acme.send"]}, "action": {"risk": "read"}}
	asking := [support.rule("*", "ask-always", {})]
	support.verdict([poll], asking) == "deny"
	support.verdict([poll, {"action": {"account": "channel"}}], asking) == "allow"
	support.verdict([{"action": {"account": "channel"}}], asking) == "ask"
}

test_a_system_run_is_denied_where_another_would_ask if {
	support.verdict([{"run": {"kind": "system", "actions": ["acme.send"]}}], []) == "deny"
}

test_these_facts_deny[fact] if {
	some fact, value in {
		"objection": "No.",
		"paused": true,
		"wrong_port": true,
		"wrong_path": true,
		"presented": ["other"],
	}
	despite_all([{"facts": {fact: value}}]) == "deny"
}

test_a_placeholder_is_denied_on_an_unconnected_host if {
	despite_all([support.web("web.read", "read"), {"facts": {"presented": ["acme"]}}]) == "deny"
}

test_a_paused_run_can_still_reach_its_model if {
	despite_all([support.action("model.infer", "read"), {"facts": {"paused": true}}]) == "allow"
}

test_the_models_server_is_for_inference_only if despite_all([support.action("model.other", "write")]) == "deny"

test_an_input_with_a_hole_is_denied[hole] if {
	some hole in [{"action": {"risk": null}}, {"action": {"targets": []}}, {"run": {"labels": null}}]
	despite_all([hole]) == "deny"
}

test_an_input_that_contradicts_itself_is_denied[fault] if {
	some fault in [{"action": {"could_be": ["acme.read"]}}, {"run": {"kind": null}}]
	despite_all([fault]) == "deny"
}

test_an_input_without_its_facts_is_denied if {
	result := decision.result with input as object.remove(support.usual, ["facts"])
		with data.housekey.loaded as {"revision": "r1", "rules": []}
		with data.housekey.operator as {"housekey_revision": "r1"}
	result.verdict == "deny"
}

test_the_guardrails_spare_what_they_are_not_about[change] if {
	some change in [
		{"facts": {"presented": ["acme"]}},
		{"facts": {"sensitive_targets": ["*@example.org"]}},
		{"action": {"catch_all": true}},
		{"request": {"path": "/password"}},
	]
	despite_all([change]) == "allow"
}
