gen_parts_dep = declare_dependency(
  link_with: static_library('gen_parts', 'latency.c', 'wheel.c',
    include_directories: top, dependencies: [glib, jansson, libm]),
  include_directories: top, dependencies: [glib, jansson, libm])

muster_gen = executable('muster-gen',
  'checkins.c', 'dpdk_link.c', 'emulation.c', 'flood.c', 'link.c', 'main.c', 'options.c',
  'population.c', 'results.c', 'run.c', 'socket_link.c',
  dependencies: [fleet_dep, formats_dep, gen_parts_dep, libmuster_dep, port_dep, wire_dep],
  install: true)
