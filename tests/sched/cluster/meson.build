unit_tests += {'sched/cluster/link/link': [cluster_dep]}
