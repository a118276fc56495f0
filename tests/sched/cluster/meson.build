unit_tests += {
  'sched/cluster/follower/mirror': [cluster_dep],
  'sched/cluster/leader/budget_split': [cluster_dep, rig_dep],
  'sched/cluster/leader/nomination': [cluster_dep],
  'sched/cluster/leader/peers': [cluster_dep, rig_dep],
  'sched/cluster/leader/standby': [cluster_dep, real_etcd, rig_dep],
  'sched/cluster/link/link': [cluster_dep],
  'sched/cluster/link/messages': [cluster_dep],
  'sched/cluster/membership/upkeep': [cluster_dep, real_etcd],
}
