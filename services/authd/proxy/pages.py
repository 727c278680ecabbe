"""What a browser's pages have sent, since its last act and before."""

import re

from housekey.authd.proxy.limits import MAX_HOSTS_PER_ACT, MAX_SUBMITS_PER_ACT, Budget

_MAX_ADDRESSES = 1000


class Pages:
    def __init__(self) -> None:
        self._act_id = self._control = ""
        self._hosts, self._submits, self.has_navigated = set[str](), Budget(MAX_SUBMITS_PER_ACT), False
        # Where pages have written with no act behind it.
        self._own_addresses = set[int]()
        # The last act's write was taken for the page's own, and this act is the same again.
        self._was_doubted = self._is_insisting = False

    def note_act(self, act_id: str, control: str) -> None:
        if act_id != self._act_id:
            self._hosts, self._submits, self.has_navigated = set(), Budget(MAX_SUBMITS_PER_ACT), False
            self._is_insisting, self._was_doubted = self._was_doubted and control == self._control, False
            self._act_id, self._control = act_id, control

    def is_new_address(self, address: str, is_during_act: bool) -> bool:
        """Whether an act may have caused this write. A page's timer goes on during an act, with new numbers."""
        key = hash(re.sub(r"\d+", "", address))
        if not is_during_act and len(self._own_addresses) < _MAX_ADDRESSES:
            self._own_addresses.add(key)
        is_doubted = is_during_act and key in self._own_addresses and not self._is_insisting
        self._was_doubted |= is_doubted
        return is_during_act and not is_doubted

    def take(self, host: str, is_submit: bool) -> str:
        """Returns the limit that the request is past, if any. A host enters the audit log, and a submit the ledger."""
        if host not in self._hosts and len(self._hosts) >= MAX_HOSTS_PER_ACT:
            return f"Pages may reach {MAX_HOSTS_PER_ACT} hosts for each act."
        self._hosts.add(host)
        if is_submit and not self._submits.take(1):
            return f"Pages may submit {MAX_SUBMITS_PER_ACT} requests for each act."
        return ""
