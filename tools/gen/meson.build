gen_parts_needs = [emulator_dep, fleet_dep, formats_dep]
gen_parts_dep = declare_dependency(
  link_with: static_library('gen_parts', 'latency.c', 'population.c', 'wheel.c',
    dependencies: gen_parts_needs),
  dependencies: gen_parts_needs)

muster_gen = executable('muster-gen',
  'checkins.c', 'dpdk_transport.c', 'emulation.c', 'flood.c', 'main.c', 'options.c',
  'results.c', 'run.c', 'socket_transport.c',
  dependencies: [gen_parts_dep, port_dep], install: true)
