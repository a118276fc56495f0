subdir('base')
subdir('spec')
subdir('config')
subdir('policy')
subdir('core')
subdir('view')
subdir('store')

turn_dep = declare_dependency(
  link_with: static_library('turn', 'turn.c', dependencies: core_dep), dependencies: core_dep)

subdir('api')

sched_needs = [api_dep, sodium, store_dep, turn_dep]

sched_dep = declare_dependency(
  link_with: static_library('sched', 'committer.c', 'control.c', dependencies: sched_needs),
  dependencies: sched_needs)

subdir('cluster')
