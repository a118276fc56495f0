view_dep = declare_dependency(
  link_with: static_library('view', 'audit.c', 'device.c', 'device_profile.c', 'explain.c',
    'forecast.c', 'jobs.c', 'offenders.c', 'plan.c',
    'progress.c', 'series.c', 'server.c', 'tenants.c', 'trace.c', 'verdict.c', dependencies: core_dep),
  dependencies: core_dep)
