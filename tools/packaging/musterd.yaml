# The settings of musterd.service. A commented key shows its default, or an example where it has
# none. /usr/share/doc/muster-tools/docs/configuration.md describes them all.
#
#   sudo -u muster musterd -c /etc/muster/musterd.yaml --check
#   sudo systemctl reload musterd

# ---- These need a restart.

# The folder for jobs, rounds and leases. The service may write nowhere else.
state: /var/lib/muster

# Where devices send their UDP datagrams: one address or a list. Off loopback, it needs `auth`.
#listen: 127.0.0.1:7420

# The HTTP API, for musterctl and the owners of jobs. Off loopback, it needs `auth`.
#api: 127.0.0.1:7421

# The same datagrams by POST /v1/device, for devices whose network blocks UDP.
#   listen_http: 127.0.0.1:7422

# Makes this a node of a cluster; see cluster.md.
#   cluster: {etcd: [http://127.0.0.1:2379], name: prod, node: a}

# How datagrams reach the workers: `socket` or `dpdk`. `cpus: [2, 3]` pins the workers, and
# `interface: eth0` bypasses the kernel on a card that it shares. DPDK and `interface` need
# privileges that the service lacks; installing.md says how to grant them.
#dataplane: {driver: socket, workers: 1}

# ---- A reload applies the rest.

# Who may connect. Each file must belong to the user muster, with mode 600.
# `musterctl key new FILE` makes a fleet key. On a network that you trust, `auth: none` will do.
# With `encrypt: required`, devices must encrypt their requests.
#   auth: {fleet_key: fleet.key, api_tokens: tokens}

# TLS for the API. Turning it on or off needs a restart.
#   api_tls: {certificate: api.crt, key: api.key}

# The attributes that devices send, and that a job's public_constraint can name; up to 16.
# Each is a number, unless written as {name: app, type: version}, or with the type text or tags.
#attributes: [cpu_f, ram, fp16_mem, android_os]

# `online` decides at each check-in; `offline` keeps waiting devices and binds them in bulk.
#mode: online

# The first policy that tells two jobs apart decides which goes first.
#policies: [priority, gang]

# How often the policies run when nothing else makes them.
#tick: 100ms

# An offer that is not accepted within this time lapses.
#offer_ttl: 10s

# `false` offers an open round to every eligible device, which only a benchmark wants.
#offer_budget: true

# How long part of a gang waits for the rest.
#hold_timeout: 30s

# How many devices may wait in offline mode, and for how long after a check-in.
#waiting_room: {capacity: 1000000, ttl: 25s}

# When a device is asked back, if a round could use it and if none could; and the check-ins a
# second to keep the fleet under.
#pacing: {wanted: 500ms, idle: 5s, rate: 1000000}

# How long the seats of a closed round, and a finished job, can still be read.
#keep: {seats: 24h, jobs: 7d, finished_jobs: 100000, audit: 90d, audit_memory: 256MiB}

# The most memory for the history of all series: about 40 bytes for each device in each.
#series: {max_memory: 4GiB}

# Quotas; none by default. `default` is for each tenant that is not listed.
#   tenants: {default: {max_jobs: 100, max_leases: 50000, max_priority: 5}, ops: none}

# `text` or `json`.
#log_format: text
