cluster_sources = files(
  'leader/plan_broadcast.c',
  'leader/nomination.c',
  'membership/election.c',
  'follower/event_forwarder.c',
  'leader/leader_links.c',
  'leader/hub_turn.c',
  'link/link.c',
  'link/messages.c',
  'follower/mirror.c',
  'membership/move.c',
  'node.c',
  'follower/nominator.c',
  'leader/budget_split.c',
  'leader/node_list.c',
  'follower/heartbeat_relay.c',
  'leader/term.c',
  'follower/uplink.c')

cluster_dep = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: [etcd_dep, sched_dep]),
  dependencies: [etcd_dep, sched_dep])
