subdir('spec')
subdir('policy')
subdir('core')
subdir('store')
has_core = is_variable('core_dep')
core_dep = get_variable('core_dep', declare_dependency(dependencies: [spec_dep, shm_dep]))
subdir('api')

sched_needs = [api_dep, core_dep, sodium, store_dep]

sched_dep = declare_dependency(
  link_with: static_library('sched', 'control.c', 'intake.c', dependencies: sched_needs,
    build_by_default: has_core),
  dependencies: sched_needs)
