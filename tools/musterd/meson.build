config_dep = declare_dependency(
  link_with: static_library('config', 'config.c', 'config_access.c', 'config_policies.c',
    dependencies: [core_dep, dataplane_dep, formats_dep]),
  dependencies: [core_dep, dataplane_dep, formats_dep])

musterd = executable('musterd', 'account.c', 'credentials.c', 'daemon.c', 'log.c', 'main.c',
  dependencies: [config_dep, sched_dep], install: true)
