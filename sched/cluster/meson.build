cluster_sources = files(
  'bulletin.c',
  'call.c',
  'election.c',
  'ferry.c',
  'hub.c',
  'hub_turn.c',
  'link.c',
  'messages.c',
  'mirror.c',
  'move.c',
  'node.c',
  'nominator.c',
  'rations.c',
  'roster.c',
  'stamps.c',
  'term.c',
  'uplink.c')

cluster_dep = declare_dependency(
  link_with: static_library('cluster', cluster_sources, dependencies: [etcd_dep, sched_dep]),
  dependencies: [etcd_dep, sched_dep])
