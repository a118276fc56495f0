# The files musterd-*.yaml have every key and option. They are only ever checked, never served.
listen: [127.0.0.1:7420, "[::1]:7420"]
api: 127.0.0.1:7421
listen_http: 127.0.0.1:7423
state: state
auth: {fleet_key: [fleet.key], api_tokens: tokens}
api_tls: {certificate: tls.crt, key: tls.key}
listen_http_tls: {certificate: tls.crt, key: tls.key}
attributes: [cpu_f, ram]
mode: offline
policies:
  - {name: priority, ageing: 10m}
  - {name: drf, resources: [cpu_f, ram], weights: {research: 2}}
  - {name: external, ttl: 1m}
  - {name: srsf, scope: round}
  - {name: irs, scope: job, fairness: 0.5}
  - {name: tiers, count: 4}
  - fifo
  - random
  - gang
  - shim
tick: 50ms
offer_ttl: 5s
offer_budget: false
hold_timeout: 1m
waiting_room: {capacity: 1000, ttl: 30s}
pacing: {wanted: 1s, idle: 10s, rate: 1000}
keep: {seats: 0, jobs: 1d}
log_format: json
