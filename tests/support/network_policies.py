"""Stands in for a network plugin: keeps iptables rules in step with the NetworkPolicies, in the testbed's own network.

It rejects where most plugins drop, which is the harder case for a client. Like them, it hears of a pod a moment late.
"""

import json
import subprocess
import threading
from contextlib import contextmanager

from tests.support.cluster import NODE, tool

_SOURCES = {"pods": "/api/v1/pods", "policies": "/apis/networking.k8s.io/v1/networkpolicies"}
_SIDES = {"Egress": ("-s", "-d", "to"), "Ingress": ("-d", "-s", "from")}
_HOOKS = (("FORWARD", "Egress"), ("FORWARD", "Ingress"), ("INPUT", "Egress"))


def _has(labels, selector):
    assert selector.keys() <= {"matchLabels"}
    return selector.get("matchLabels", {}).items() <= labels.items()


def _selected(pods, peer, namespace):
    if "ipBlock" in peer:
        return [peer["ipBlock"]["cidr"]]
    spaces = peer.get("namespaceSelector", {"matchLabels": {"kubernetes.io/metadata.name": namespace}})
    return [
        pod["status"]["podIP"]
        for pod in pods
        if _has({"kubernetes.io/metadata.name": pod["metadata"]["namespace"]}, spaces)
        and _has(pod["metadata"].get("labels", {}), peer.get("podSelector", {}))
    ]


def _rules(pods, policies):
    pods = [pod for pod in pods if "podIP" in pod["status"] and pod["status"]["phase"] in ("Pending", "Running")]
    for side, (own, other, peers) in _SIDES.items():
        yield f"-A {side} -m conntrack --ctstate ESTABLISHED,RELATED -j RETURN"
        isolated = set()
        for policy in (each for each in policies if side in each["spec"]["policyTypes"]):
            spec, namespace = policy["spec"], policy["metadata"]["namespace"]
            isolated.update(subjects := _selected(pods, spec, namespace))
            for rule in spec.get(side.lower(), ()):
                others = [each for peer in rule.get(peers, ()) for each in _selected(pods, peer, namespace)]
                ports = [f"-p {each['protocol']} --dport {each['port']}" for each in rule.get("ports", ())]
                for port in (ports or [""]) if subjects and (others or peers not in rule) else ():
                    yield f"-A {side} {own} {','.join(subjects)} {other} {','.join(others) or '0/0'} {port} -j RETURN"
        yield from (f"-A {side} {own} {address} -j Refuse" for address in sorted(isolated))


class NetworkPolicies:
    def __init__(self):
        assert NODE, "this would change the machine's own firewall"
        self._known, self._lock, self._is_on, self._loaded = {kind: {} for kind in _SOURCES}, threading.Lock(), True, ""

    def __enter__(self):
        refusals = ["-A Refuse -p tcp -j REJECT --reject-with tcp-reset", "-A Refuse -j REJECT"]
        self._load([*_SIDES, "Refuse"], [*refusals, *(f"-I {hook} -j {side}" for hook, side in _HOOKS)])
        self._watches = []
        for kind, path in _SOURCES.items():
            command = ["kubectl", "get", "--raw", f"{path}?watch=1&resourceVersion=0&timeoutSeconds=86400"]
            watch = subprocess.Popen(command, stdout=subprocess.PIPE)
            (thread := threading.Thread(target=self._follow, args=(kind, watch.stdout))).start()
            self._watches.append((watch, thread))
        return self

    def __exit__(self, *_):
        for watch, thread in self._watches:
            with watch:
                watch.kill()
                thread.join()
        self._load(_SIDES, [f"-D {hook} -j {side}" for hook, side in _HOOKS])

    def enforce(self, is_on):
        assert all(thread.is_alive() for _, thread in self._watches)
        with self._lock:
            self._is_on = is_on
            self._update()

    @contextmanager
    def lagging(self):
        """It hears of no new pod meanwhile."""
        with self._lock:
            yield

    def refusals(self):
        return int(tool("iptables", "-nvxL", "Refuse", "1").split()[0])

    def _follow(self, kind, lines):
        for event in (json.loads(line) for line in lines if line.endswith(b"\n")):
            with self._lock:
                self._known[kind][uid := event["object"]["metadata"]["uid"]] = event["object"]
                if event["type"] == "DELETED":
                    del self._known[kind][uid]
                self._update()

    def _update(self):
        rules = list(_rules(self._known["pods"].values(), self._known["policies"].values())) if self._is_on else []
        if rules != self._loaded:
            self._load(_SIDES, rules)
            self._loaded = rules

    def _load(self, emptied, rules):
        lines = ["*filter", *(f":{chain} -" for chain in emptied), *rules, "COMMIT\n"]
        tool("iptables-restore", "--noflush", "--wait", stdin="\n".join(lines))
