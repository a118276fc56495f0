subdir('spec')
subdir('config')
subdir('policy')
subdir('core')
subdir('store')
subdir('api')

sched_needs = [api_dep, core_dep, sodium, store_dep]

sched_dep = declare_dependency(
  link_with: static_library('sched', 'control.c', 'intake.c', dependencies: sched_needs),
  dependencies: sched_needs)

subdir('cluster')
