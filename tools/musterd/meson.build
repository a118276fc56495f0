config_dep = declare_dependency(
  link_with: static_library('config', 'config.c', 'config_access.c', 'config_policies.c',
    'config_checks.c', 'config_cluster.c', 'config_restart.c',
    dependencies: [core_dep, dataplane_dep, formats_dep]),
  dependencies: [core_dep, dataplane_dep, formats_dep])

musterd = executable('musterd',
  'account.c',
  'credentials.c',
  'daemon.c',
  'device_http.c',
  'device_queue.c',
  'log.c',
  'main.c',
  'membership.c',
  'ports.c',
  'supervisor.c',
  dependencies: [cluster_dep, config_dep, dependency('libsystemd')], install: true)

install_data('alerts.yaml', install_dir: get_option('datadir') / 'muster')
