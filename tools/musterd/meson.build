musterd = executable('musterd', 'check.c', 'daemon.c', 'main.c', 'move_to.c', 'ports.c',
  'rereader.c',
  dependencies: [cluster_dep, credentials_dep, device_http_dep, service_dep], install: true)

install_data('alerts.yaml', install_dir: get_option('datadir') / 'muster')
