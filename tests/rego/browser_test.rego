package housekey.browser_test

import data.support

both := support.labels(["private", "untrusted"])

write := support.web("web.write", "write")

test_a_pages_write_passes_only_from_an_anonymous_browser[kind] if {
	some kind in {"submit", "background"}
	facts := {"browsing": kind, "known_link": true, "anonymous_browser": true}
	support.verdict([write, both, {"facts": facts}], []) == "allow"
	support.verdict([write, both, {"facts": object.union(facts, {"anonymous_browser": false})}], []) == "ask"
	support.verdict([write, both, {"facts": object.union(facts, {"known_link": false})}], []) == "ask"
	support.verdict([write, both, {"facts": object.union(facts, {"browsing": ""})}], []) == "ask"
}

test_typing_asks_only_with_both_labels if {
	entry := support.web("browser.enter", "read")
	support.verdict([entry, both], []) == "ask"
	support.verdict([entry, support.labels(["untrusted"])], []) == "allow"
}

test_an_act_asks_only_past_the_limit_on_choices if {
	act := support.web("browser.act", "read")
	support.verdict([act, both], []) == "allow"
	support.verdict([act, both, {"facts": {"past_link_limit": true}}], []) == "ask"
}

test_a_submit_as_the_owner_asks_and_their_own_hand_and_their_login_do_not if {
	support.verdict([support.web("browser.submit", "write"), both], []) == "ask"
	support.verdict([support.web("browser.by_hand", "write")], []) == "allow"
	support.verdict([support.web("browser.sign_in", "draft"), both], []) == "allow"
}
