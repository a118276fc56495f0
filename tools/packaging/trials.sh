#!/bin/sh
# What tools/packaging/check tries on the installed packages, in a root that it then throws away.
set -eux

as() {
	user=$1
	shift
	setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups --no-new-privs "$@"
}

await() {
	until "$@"; do sleep 0.2; done
}

trial_first_job_without_privileges() {
	as nobody musterd 2>log &
	await grep -q ready: log
	echo '{name: first, demand: 1, auto: true, endpoint: trainer.example.org:8443}' |
		as nobody musterctl job submit -
	as nobody musterctl device join --id 7 --attr ram=8 | grep trainer.example.org:8443
}

trial_example_jobs_on_dpdk() {
	echo '{listen: 192.0.2.1:7420, auth: none,
	       dataplane: {driver: dpdk, eal: "--vdev=net_memif0,role=server,socket=m"}}' >m.yaml
	as nobody musterd -c m.yaml 2>log &
	await grep -q ready: log
	as nobody muster-gen fleet --server 192.0.2.1:7420 --count 1000000 --work 20ms \
		--eal --vdev=net_memif0,role=client,socket=m >results &
	musterctl job submit /usr/share/doc/muster-tools/examples/example-jobs.yaml
	await python3 -c 'import json, subprocess, sys
jobs = json.loads(subprocess.check_output(["musterctl", "job", "list", "--json"]))["jobs"]
sys.exit({job["state"] for job in jobs} != {"finished"})'
}

# As systemd would run it, but for the sandbox.
trial_the_services_commands() {
	unit=$(dpkg -L muster-server | grep '/musterd.service$')
	test -L /etc/systemd/system/multi-user.target.wants/musterd.service
	install -d -o muster -m 700 /var/lib/muster
	# shellcheck disable=SC2046 # the command's words
	as muster $(sed -n 's/^ExecStart=//p' "$unit") 2>log &
	await grep -q 'ready: .*/var/lib/muster' log
	sed -i 's/^#mode: online/mode: offline/' /etc/muster/musterd.yaml
	as muster env MAINPID="$(pidof musterd)" sh -ec "$(sed -n 's/^ExecReload=//p' "$unit")"
	await grep -q reloaded log
	musterctl stats --json | grep offline
}

trial_the_simulator() {
	echo '{name: small, demand: 5, total_round: 2}' >jobs.yaml
	muster-sim --jobs jobs.yaml --rate 4 --policies fifo | grep fifo
}

trial_the_library() {
	printf '#include <muster.h>\n#include <muster/policy.h>\nint main(void) {}\n' >main.c
	# shellcheck disable=SC2046 # a word for each flag
	gcc -Wl,--no-as-needed main.c $(pkg-config --cflags --libs muster)
	./a.out
	ldd a.out | grep libmuster.so.0
}

trial_the_python_package() {
	as nobody musterd 2>log &
	await grep -q ready: log
	as nobody python3 -c 'import muster
muster.Client("127.0.0.1:7421").submit(name="first", demand=1, auto=True, payload="model")
with muster.Device("127.0.0.1:7420", id=7, public={"ram": 8}).join(timeout=60) as task:
    print(task.payload)' | grep model
}

# Where `tshark -G folders` says that the global Lua plugins are.
trial_the_dissector_is_in_place() {
	test -f "/usr/lib/$(gcc -print-multiarch)/wireshark/plugins/muster.lua"
}

# Last, since it removes them.
trial_purging() {
	apt-get purge -qq muster-server muster-tools libmuster0 libmuster-dev python3-muster
	test -z "$(find /etc /usr /var/lib -name '*muster*' ! -path '/var/lib/systemd/*')"
}

cd "$(mktemp -d)"
chmod 777 .
"$1"
