"""Three hosts, each a network namespace with a musterd and an etcd, behind a balancer that sends
every datagram to the next host. They are killed, paused and cut off while a fleet works."""

import json
import signal
import time
from collections import Counter

import pytest

from harness import LONG, run, wait_until
from harness.cluster import Member, await_leader, standing
from harness.network import Namespace

BALANCER = "192.0.2.100"
STRANGER = 1 << 40
ELECTION_TTL = 5 if LONG else 3
JOBS = {"plain": {"demand": 20}, "gangs": {"demand": 12, "gang_size": 4},
        "watched": {"demand": 10, "heartbeat_timeout": "30s"}}


class Host:
    def __init__(self, request, number, outside):
        self.number = number
        self.address = f"192.0.2.{number}"
        self.namespace = Namespace(request)
        outside.run(f"ip link add name port{number} type veth peer name uplink "
                    f"netns {self.namespace.name}")
        outside.run(f"ip link set port{number} master switch up")
        self.namespace.run(f"ip address add {self.address}/24 dev uplink")
        self.namespace.run("ip link set uplink up")

    def cut_off(self):
        """From the other hosts. Devices still reach it."""
        self.namespace.run("nft add table ip cut")
        for hook, end in ("input", "saddr"), ("output", "daddr"):
            self.namespace.run(f"nft add chain ip cut {hook} "
                               f"{{ type filter hook {hook} priority 0; }}")
            self.namespace.run(f"nft add rule ip cut {hook} meta l4proto tcp "
                               f"ip {end} 192.0.2.1-192.0.2.3 ip {end} != {self.address} drop")

    def reconnect(self):
        self.namespace.run("nft delete table ip cut")


class Site:
    def __init__(self, request, musterd, folder, mode, key):
        self.outside = outside = Namespace(request)
        outside.run("ip link add name switch type bridge")
        outside.run("ip address add 192.0.2.200/24 dev switch")
        outside.run("ip link set switch up")
        self.hosts = hosts = [Host(request, number, outside) for number in (1, 2, 3)]
        everyone = ",".join(f"etcd{host.number}=http://{host.address}:2380" for host in hosts)
        for host in hosts:
            host.etcd = Member(folder, f"etcd{host.number}", f"http://{host.address}:2379",
                               f"http://{host.address}:2380", everyone, host.namespace.prefix)
            request.addfinalizer(host.etcd.kill)
        endpoints = [host.etcd.await_ready().endpoint for host in hosts]
        for host in hosts:
            host.node = musterd(
                host.namespace.prefix, listen=f"{host.address}:7420", api="127.0.0.1:7421",
                auth={"fleet_key": str(key or "none")}, mode=mode,
                pacing={"wanted": "200ms", "idle": "500ms"}, offer_ttl="3s",
                cluster={"etcd": endpoints, "node": f"node{host.number}",
                         "election_ttl": ELECTION_TTL})
            host.key = ["--key", run("musterctl", "key", "device", "--fleet-key", key, "--id",
                                     STRANGER).stdout.strip()] if key else []
        self.balance(hosts)
        self.log = folder / "fleet.jsonl"

    def balance(self, hosts):
        targets = ", ".join(f"{place} : {host.address}" for place, host in enumerate(hosts))
        self.outside.run(
            "nft add table ip balancer; flush table ip balancer; "
            "add chain ip balancer out { type route hook output priority raw; }; "
            "add chain ip balancer back { type filter hook prerouting priority raw; }; "
            f"add rule ip balancer out udp dport 7420 ip daddr {BALANCER} "
            f"ip daddr set numgen inc mod {len(hosts)} map {{ {targets} }}; "
            f"add rule ip balancer back udp sport 7420 ip saddr set {BALANCER}")

    def leader(self, hosts):
        node = await_leader([host.node for host in hosts])
        return next(host for host in hosts if host.node is node)

    def await_recovery(self, what):
        """A member of etcd that returns forces an election, so the fault lasts until that ends."""
        wait_until(lambda: all(host.etcd.is_healthy() for host in self.hosts), "etcd's members")
        self.await_seats(self.hosts, what)

    def events(self):
        text = self.log.read_text() if self.log.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def start_jobs(self, prefix):
        """Returns once they have running tasks, and rounds to go."""
        node = self.leader(self.hosts).node
        path = self.log.with_name("jobs.json")
        path.write_text(json.dumps([{"name": f"{prefix}-{name}", "total_round": 3, "auto": True,
                                     **spec} for name, spec in JOBS.items()]))
        wait_until(lambda: node.ctl("job", "submit", path, status=None).returncode == 0, "the jobs")
        ids = {node.ctl_json("job", "show", f"{prefix}-{name}")["id"] for name in JOBS}
        wait_until(lambda: ids <= {event["job"] for event in self.events()}, "their first seats")

    def await_seats(self, hosts, what):
        """Of a job that is submitted only now, so no earlier leader can have given them. Every
        host that runs answers check-ins meanwhile."""
        started = time.monotonic()
        path = self.log.with_name(f"{what}.json")
        path.write_text(json.dumps({"demand": 2, "total_round": 1, "auto": True, "priority": 1}))

        def submitted():
            for host in hosts:
                assert checks_in(host) in ("offer", "wait")
            return not standing(hosts[0].node)["trouble"] and hosts[0].node.ctl(
                "job", "submit", path, status=None).returncode == 0

        wait_until(submitted, f"the API after {what}")
        job = hosts[0].node.ctl_json("job", "show", what)["id"]
        wait_until(lambda: any(event["job"] == job for event in self.events()), "new seats")
        print(f"{what}: new seats after {time.monotonic() - started:.1f} s")


def checks_in(host):
    return host.node.ctl_json("device", "checkin", "--id", STRANGER, "--attr", "ram=1", "--stay", 0,
                              "--timeout", 30, *host.key)["reply"]


def without(hosts, host):
    return [other for other in hosts if other is not host]


def kill_the_leader(site):
    leader = site.leader(site.hosts)
    leader.node.kill()
    site.balance(without(site.hosts, leader))
    site.await_seats(without(site.hosts, leader), "killed-leader")
    leader.node.start()
    site.balance(site.hosts)


def pause_the_leader(site):
    leader = site.leader(site.hosts)
    leader.node.process.signal(signal.SIGSTOP)
    try:
        site.await_seats(without(site.hosts, leader), "paused-leader")
    finally:
        leader.node.process.signal(signal.SIGCONT)


def cut_off_the_leader(site):
    leader = site.leader(site.hosts)
    leader.cut_off()
    site.await_seats(without(site.hosts, leader), "cut-off-leader")
    wait_until(lambda: standing(leader.node)["trouble"], "the old leader to notice")
    assert checks_in(leader) == "wait"
    leader.reconnect()
    site.await_recovery("reconnected")


def kill_a_follower(site):
    follower = without(site.hosts, site.leader(site.hosts))[0]
    follower.node.kill()
    site.await_seats(without(site.hosts, follower), "killed-follower")
    follower.node.start()


def lose_the_quorum(site):
    site.leader(site.hosts)
    for host in site.hosts[:2]:
        host.etcd.kill()
    wait_until(lambda: any("has no leader" in (standing(host.node)["trouble"] or "")
                           for host in site.hosts), "the leader to step down")
    path = site.log.with_name("unheard.json")
    path.write_text('{"demand": 1}')
    assert "try again later" in site.hosts[2].node.ctl("job", "submit", path, status=1).stderr
    assert [checks_in(host) for host in site.hosts] == ["wait"] * 3
    for host in site.hosts[:2]:
        host.etcd.start()
    site.await_recovery("regained-quorum")


def seat_of(event):
    return event["job"], event["round"], event["seat"]


def stored_seats(node):
    seats = {}
    for job in node.ctl_json("job", "list")["jobs"]:
        for number in range(1, job["rounds_done"] + 1):
            for seat in node.ctl_json("round", "seats", job["name"], "--round", number)["seats"]:
                seats[job["id"], number, seat["seat"]] = seat
    return seats


# A new leader and a node without one act by the mode. The other faults add only to the election.
FAULTS_BY_MODE = [kill_the_leader, cut_off_the_leader]
FAULTS = [kill_the_leader, pause_the_leader, cut_off_the_leader, kill_a_follower, lose_the_quorum]


@pytest.mark.parametrize("mode, authenticates, faults", [
    ("online", False, FAULTS if LONG else FAULTS_BY_MODE), ("offline", True, FAULTS)],
    ids=["online", "offline"])
def test_no_fault_loses_a_lease(request, musterd, tmp_path, mode, authenticates, faults):
    key = tmp_path / "fleet.key"
    run("musterctl", "key", "new", key)
    site = Site(request, musterd, tmp_path, mode, key if authenticates else None)
    devices = tmp_path / "devices.csv"
    devices.write_text("ram\n8\n")
    site.hosts[0].node.spawn(
        "muster-gen", "fleet", "--server", f"{BALANCER}:7420", "--devices", devices, "--count", 400,
        "--work", "2s", "--log", site.log, "--duration", "10m",
        *(["--fleet-key", key] if authenticates else []), prefix=site.outside.prefix)

    for fault in faults:
        site.start_jobs(fault.__name__)
        fault(site)

    node = site.leader(site.hosts).node
    wait_until(lambda: all(job["state"] == "finished"
                           for job in node.ctl_json("job", "list")["jobs"]), "every job")
    # No device drops out, so a second attempt at a seat would be a lost lease.
    expected = Counter()
    for seat, holder in stored_seats(node).items():
        assert (holder["state"], holder["attempt"]) == ("reported", 1)
        expected.update((event, seat, holder["device"]) for event in ("assign", "reported"))

    def logged():
        return Counter((event["event"], seat_of(event), event["device"]) for event in site.events())

    wait_until(lambda: logged() >= expected, "the last reports' answers")
    assert logged() == expected
