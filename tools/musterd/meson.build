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
  dependencies: [cluster_dep, config_dep, dataplane_dep, dependency('libsystemd')], install: true)

install_data('alerts.yaml', install_dir: get_option('datadir') / 'muster')
