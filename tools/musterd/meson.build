musterd_needs = [cluster_dep, credentials_dep, device_http_dep, service_dep]

musterd = executable('musterd', 'check.c', 'daemon.c', 'handover.c', 'main.c', 'move_to.c',
  'ports.c', 'predecessor.c', 'rereader.c', 'sockets.c', 'successor.c',
  dependencies: musterd_needs, install: true)

install_data('alerts.yaml', 'dashboard.json', install_dir: get_option('datadir') / 'muster')
