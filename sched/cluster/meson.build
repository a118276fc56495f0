cluster_sources = files(
  'link/link.c', 'link/messages.c',
  'membership/election.c', 'membership/history.c', 'membership/join.c', 'membership/move.c',
  'membership/secret.c', 'membership/survey.c', 'membership/upkeep.c',
  'leader/budget_split.c', 'leader/leader_links.c', 'leader/node_list.c',
  'leader/nomination.c', 'leader/peers.c', 'leader/plan_broadcast.c', 'leader/standby.c',
  'leader/term.c', 'leader/upgrade.c',
  'follower/event_forwarder.c', 'follower/heartbeat_relay.c', 'follower/mirror.c',
  'follower/nominator.c', 'follower/table_copy.c', 'follower/uplink.c',
  'node.c')

cluster_dep = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: [etcd_dep, sched_dep]),
  dependencies: [etcd_dep, sched_dep])
