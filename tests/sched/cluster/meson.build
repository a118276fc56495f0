unit_tests += {'sched/cluster/follower/mirror': [cluster_dep], 'sched/cluster/link/link': [cluster_dep]}
