executable('reflector', 'reflector.c', include_directories: top)

executable('binding', 'binding.c', 'driver.c', dependencies: [turn_dep, view_dep, fleet_dep])
executable('rollout', 'rollout.c', 'driver.c', dependencies: [turn_dep, view_dep, fleet_dep])
executable('plan', 'plan.c', 'driver.c', dependencies: [turn_dep, view_dep, fleet_dep])
executable('cycle', 'cycle.c', 'driver.c',
  dependencies: [answer_dep, turn_dep, view_dep, gen_parts_dep])
executable('matcher', 'matcher.c', 'acl_peer.c', 'driver.c',
  dependencies: [dpdk, turn_dep, view_dep, fleet_dep])
