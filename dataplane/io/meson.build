# The generator shares the port, and with it the care that memif needs.
port_dep = declare_dependency(
  link_with: static_library('port', 'eal.c', 'memif_gate.c', 'memif_rings.c', 'port.c',
    dependencies: [dpdk, glib, net_dep, threads]),
  dependencies: [dpdk, glib, net_dep, threads])

drivers = static_library('drivers',
  'dpdk.c', 'interface.c', 'listener.c', 'needs.c', 'socket.c', 'xdp.c', 'xdp_filter.c',
  'xdp_program.c', 'xdp_socket.c',
  dependencies: [dependency('libbpf'), dependency('libxdp'), port_dep, shm_dep])
