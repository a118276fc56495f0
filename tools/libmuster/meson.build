libmuster_static = static_library('muster-static',
  'client.c', 'client_socket.c', 'constraint.c', 'device.c', 'profile.c', 'task.c',
  dependencies: [typed_dep, wire_dep])
libmuster_dep = declare_dependency(link_with: libmuster_static, dependencies: [typed_dep, wire_dep])

libmuster = shared_library('muster',
  link_whole: libmuster_static,
  dependencies: [typed_dep, wire_dep],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'muster.map',
  link_depends: 'muster.map',
  version: meson.project_version(),
  soversion: '0',
  install: true)
install_headers('muster.h')
import('pkgconfig').generate(
  name: 'muster',
  description: 'The device side of the muster check-in protocol',
  libraries: ['-L${libdir}', '-lmuster'])
