#!/bin/bash
# A script against the programs of 0.1.0, which uses each command with each of its flags.
# The server at $API and $SERVER has TLS, tokens and fleet.key. $NODE is the API of a cluster's node.
set -euo pipefail
mkdir printed

# ctl NAME COMMAND... runs musterctl with the common flags, and saves what it prints.
ctl() {
	local name=$1
	shift
	musterctl "$@" --api "$API" --token "$TOKEN" --cacert "$CACERT" --json >"printed/$name"
}

# device NAME ID VERB... does the same as the device ID.
device() {
	local name=$1 id=$2 key
	shift 2
	key=$(musterctl key device --fleet-key fleet.key --id "$id")
	musterctl device "$@" --server "$SERVER" --id "$id" --key "$key" --timeout 60s --json \
		>"printed/$name"
}

# The first text under KEY in the saved NAME.
field() {
	grep -oP -m 1 "\"$2\": *\"\\K[^\"]+" "printed/$1" | sed -n 1p
}

exits() {
	local wanted=$1 status=0
	shift
	"$@" || status=$?
	[ "$status" = "$wanted" ]
}

for program in musterd musterctl muster-gen muster-sim; do
	"$program" --version
	"$program" -h
	exits 2 "$program" --no-such-flag
done

echo '{name: a, demand: 3, confirm: owner, runtime: wasm, batch_size: 1}' >a.yaml
ctl check job submit --check --ignore-unknown a.yaml
ctl submit job submit --ignore-unknown - <a.yaml
ctl open round open a --round 1 --demand 4
ctl resize round resize a --round 1 --demand 5

for _ in {1..600}; do
	device offer 1 checkin --attr ram=8 --attr cpu_f=2 --runtime wasm --stay 10m --cursor 0
	[ "$(field offer reply)" = wait ] || break
	sleep 0.1
done
device assign 1 accept --ticket "$(field offer ticket)"
device ping 1 ping --lease "$(field assign lease)"
device report 1 report --lease "$(field assign lease)" --took 2s
device join 2 join --attr ram=8 --private x=1 --runtime wasm --stay 10m
device failed 2 report --lease "$(field join lease)" --failed
device join 3 join --runtime wasm
device leave 3 leave --lease "$(field join lease)"
device gone 3 ping --lease "$(field join lease)"
device wait 4 checkin
device join 5 join --runtime wasm

ctl confirm round confirm a 0 --round 1 --attempt 1
ctl reject round confirm a 1 --failed
ctl list job list
ctl show job show a
ctl explain job explain a
ctl job-key job key a
ctl rounds round list a
ctl round round show a --round 1
ctl seats round seats a --round 1
ctl plan plan
ctl supply supply '-@ram:[0 2]'
ctl stats stats
ctl top top --once --interval 100ms
ctl seal round seal a --round 1
ctl end round end a --round 1
ctl waited round wait a --round 1 --until filled --timeout 1m
ctl follow.jsonl round follow a --round 1
ctl finish job finish a
ctl key key new other.key --number 9
ctl device-key key device --fleet-key other.key --id 7
ctl revoke key revoke 7
ctl revoked key revoked
ctl reinstate key reinstate 7
ctl token token new other-tokens tenant:research
ctl reload reload
ctl backup backup backup.db
musterctl cluster --api "$NODE" --json >printed/cluster

# The variables, and other ways to write a command line.
export MUSTER_API=$API MUSTER_TOKEN=$TOKEN MUSTER_CACERT=$CACERT MUSTER_SERVER=$SERVER
MUSTER_KEY=$(musterctl key device --fleet-key=fleet.key --id=4) \
	musterctl --json device checkin --id=4 >printed/wait
musterctl --json --api "$API" job list >printed/list
musterctl round --round=1 show --json -- a >printed/round
musterctl help round
exits 1 musterctl job show absent
exits 2 musterctl job show
exits 2 musterctl job list --round 1

printf 'ram,cpu_f,sample_ms\n8,4,20\n2,1,50\n' >devices.csv
common=(--server "$SERVER" --devices devices.csv --count 10 --seed 1 --fleet-key fleet.key
	--queues 2 --json)
cpu=$(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/self/status)
muster-gen flood "${common[@]}" --duration 500ms --cpu "$cpu" --rate 200 --size 300 >printed/flood
muster-gen fleet "${common[@]}" --duration 500ms --work 1ms --dropout 0.01 --loss 0.01 \
	--duplicate 0.01 --log fleet.log >printed/fleet
ctl trace trace record trace --duration 100ms
# These need a DPDK port, or a reflector.
muster-gen flood --eal=--no-pci --source 127.0.0.2 --server-mac 02:00:00:00:00:01 --echo --help
muster-gen fleet --eal=--no-pci --source 127.0.0.2 --server-mac 02:00:00:00:00:01 --cpu 0 --help

echo '{attributes: [ram, cpu_f], tick: 1s}' >simulated-musterd.yaml
muster-sim --jobs "$RELEASE/simulated.yaml" --devices devices.csv --rate 4 --stay 10s \
	--dropout 0.01 --policies fifo --policies irs:scope=round,gang --mode offline \
	--config simulated-musterd.yaml --seed 1 --threads 2 --every-tick --json >printed/sim
{ echo time,stay,copies,ram && seq -f %g,10,1,8 20; } >arrivals.csv
muster-sim --jobs "$RELEASE/simulated.yaml" --trace arrivals.csv --config trace/musterd.yaml
muster-sim --shapes "$RELEASE/shapes.csv" --workload small --count 2 --untold 0.5 --scale 0.01 --rate 4

echo "{state: moved, cluster: {etcd: '$ETCD', name: moved}}" >moved.yaml
mkdir -m 700 moved
cp backup.db moved/muster.db
musterd --config moved.yaml --check
musterd -c moved.yaml --move-to etcd
musterd --config=moved.yaml --move-to=sqlite
