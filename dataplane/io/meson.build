# The generator shares the port, and with it the care that memif needs.
port_dep = declare_dependency(
  link_with: static_library('port', 'dpdk/eal.c', 'dpdk/memif_guard.c', 'dpdk/memif_rings.c', 'dpdk/port.c',
    dependencies: [dpdk, glib, net_dep, threads]),
  dependencies: [dpdk, glib, net_dep, threads])

drivers = static_library('drivers',
  'dpdk/driver.c', 'xdp/interface.c', 'socket/listener.c', '../preflight.c', 'socket/driver.c', 'xdp/driver.c', 'xdp/program.c',
  'xdp/xdp_program.c', 'xdp/socket.c',
  dependencies: [dependency('libbpf'), dependency('libxdp'), port_dep, shm_dep])
