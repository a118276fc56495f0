"""Three hosts, each a network namespace with a musterd and an etcd, behind a balancer that sends
every datagram to the next host. They are killed, paused and partitioned while a fleet works, and
in the end all that the fleet was told is held to what is stored."""

import json
import signal
import time
from contextlib import contextmanager

import pytest

from harness import LONG, run, wait_until
from harness.cluster import Member, await_leader, standing
from harness.ledger import STEADY_JOB, audit_fleet, await_reports, fleet_events
from harness.network import Namespace

BALANCER = "192.0.2.100"
STRANGER = 1 << 40
ELECTION_TTL = 5 if LONG else 3
JOBS = {"plain": {"demand": 20}, "gangs": {"demand": 12, "gang_size": 4},
        "watched": {"demand": 10, "heartbeat_timeout": "30s"}}

# Rules of nftables, for a host's packets. Devices and the API always get through.
LINK = 7422
DEAF = "input iifname uplink meta l4proto tcp"
MUTE = "output oifname uplink meta l4proto tcp"
FROM_ETCD, TO_ETCD = "input tcp sport 2379", "output tcp dport 2379"
FROM_FOLLOWERS, TO_FOLLOWERS = f"{DEAF} tcp dport {LINK}", f"{MUTE} tcp sport {LINK}"

# Only the connection that commits has requests this large. Its bare acknowledgements still pass.
NOTE_COMMITS = f"{TO_ETCD} ip length > 900 add @committing {{ tcp sport }}"
REPLIES_TO_COMMITS = f"{FROM_ETCD} tcp dport @committing ip length > 100"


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

    @contextmanager
    def dropping(self, *matches, after=None):
        """Fails unless something was dropped. `after` is a rule that comes first."""
        self.namespace.run("nft " + "; ".join([
            "add table ip cut", "add counter ip cut dropped",
            "add set ip cut committing { type inet_service; flags dynamic; }",
            *(f"add chain ip cut {hook} {{ type filter hook {hook} priority 0; }}"
              for hook in ("input", "output")),
            *([f"add rule ip cut {after}"] if after else []),
            *(f"add rule ip cut {match} counter name dropped drop" for match in matches)]))
        yield
        assert "packets 0 " not in self.namespace.run("nft list counter ip cut dropped")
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
                         "link": f"{host.address}:{LINK}", "election_ttl": ELECTION_TTL})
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
        return fleet_events(self.log)

    def submit(self, node, jobs):
        path = self.log.with_name("jobs.json")
        path.write_text(json.dumps(jobs))
        wait_until(lambda: node.ctl("job", "submit", path, status=None).returncode == 0, "the jobs")

    def start_jobs(self, prefix):
        """Returns once they have running tasks, and rounds to go."""
        node = self.leader(self.hosts).node
        self.submit(node, [{"name": f"{prefix}-{name}", "total_round": 3, "auto": True, **spec}
                           for name, spec in JOBS.items()])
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


def depose_the_leader(site, what, *matches):
    leader = site.leader(site.hosts)
    with leader.dropping(*matches):
        site.await_seats(without(site.hosts, leader), what)
        wait_until(lambda: standing(leader.node)["trouble"], "the old leader to notice")
        assert checks_in(leader) == "wait"
    site.await_recovery(f"after-{what}")


def cut_off_the_leader(site):
    """Its member of etcd goes with it, as in the next two."""
    depose_the_leader(site, "cut-off-leader", DEAF, MUTE)


def deafen_the_leader(site):
    depose_the_leader(site, "deaf-leader", DEAF)


def mute_the_leader(site):
    depose_the_leader(site, "mute-leader", MUTE)


def cut_the_leader_from_etcd(site):
    """Its followers still reach it, and must leave it by themselves."""
    depose_the_leader(site, "leader-without-etcd", FROM_ETCD, TO_ETCD)


def drop_all_replies_of_etcd(site):
    depose_the_leader(site, "unanswered-leader", f"{FROM_ETCD} ip length > 100")


def drop_replies_to_commits(site):
    """The leader keeps its lease, and cannot know that etcd has stored its commit."""
    leader = site.leader(site.hosts)
    seen = len(leader.node.log)
    with leader.dropping(REPLIES_TO_COMMITS, after=NOTE_COMMITS):
        wait_until(lambda: "cannot commit" in leader.node.log[seen:], "a commit to be in doubt")
    site.await_seats(site.hosts, "answered-commits")


def part_the_followers(site, what, *matches):
    """All still reach etcd, so the leader stays, and gives seats at its own node alone."""
    leader = site.leader(site.hosts)
    with leader.dropping(*matches):
        for host in without(site.hosts, leader):
            wait_until(lambda: standing(host.node)["trouble"], "a follower to notice")
            assert checks_in(host) == "wait"
        if LONG:
            site.await_seats([leader], what)
    site.await_seats(site.hosts, f"after-{what}")


def cut_the_leader_from_its_followers(site):
    part_the_followers(site, "lone-leader", FROM_FOLLOWERS, TO_FOLLOWERS)


def drop_what_the_leader_sends(site):
    """It decides what its followers have asked, and they never hear of that."""
    part_the_followers(site, "unheard-leader", TO_FOLLOWERS)


def drop_what_followers_send(site):
    part_the_followers(site, "unheard-followers", FROM_FOLLOWERS)


def cut_off_a_follower(site):
    follower = without(site.hosts, site.leader(site.hosts))[0]
    with follower.dropping(DEAF, MUTE):
        wait_until(lambda: standing(follower.node)["trouble"], "the follower to notice")
        assert checks_in(follower) == "wait"
        site.await_seats(without(site.hosts, follower), "cut-off-follower")
    site.await_recovery("after-cut-off-follower")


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


# A new leader and a node without one act by the mode. The other faults add only to the election.
FAULTS_BY_MODE = [kill_the_leader, cut_off_the_leader]
FAULTS = [kill_the_leader, pause_the_leader, cut_off_the_leader, kill_a_follower, lose_the_quorum]
PARTITIONS = [deafen_the_leader, mute_the_leader, cut_the_leader_from_etcd,
              drop_all_replies_of_etcd, drop_replies_to_commits, cut_the_leader_from_its_followers,
              drop_what_the_leader_sends, drop_what_followers_send, cut_off_a_follower]
MIXED = [drop_replies_to_commits, drop_what_the_leader_sends, *FAULTS_BY_MODE]


@pytest.mark.parametrize("mode, authenticates, faults", [
    ("online", False, FAULTS + PARTITIONS if LONG else MIXED),
    ("offline", True, FAULTS + PARTITIONS if LONG else FAULTS)], ids=["online", "offline"])
def test_no_fault_loses_a_lease(request, musterd, tmp_path, mode, authenticates, faults):
    key = tmp_path / "fleet.key"
    run("musterctl", "key", "new", key)
    site = Site(request, musterd, tmp_path, mode, key if authenticates else None)
    devices = tmp_path / "devices.csv"
    devices.write_text("ram\n8\n")
    site.hosts[0].node.spawn(
        "muster-gen", "fleet", "--server", f"{BALANCER}:7420", "--devices", devices, "--count", 400,
        "--work", "2s", "--log", site.log, "--duration", "20m",
        *(["--fleet-key", key] if authenticates else []), prefix=site.outside.prefix)

    site.submit(site.leader(site.hosts).node, [STEADY_JOB])
    for fault in faults:
        site.start_jobs(fault.__name__)
        fault(site)
    await_reports(site.log)
    audit_fleet(site.leader(site.hosts).node, site.log)
