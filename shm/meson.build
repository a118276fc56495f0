# DPDK's compiler flags stay with the one file that includes it.
ring_library = static_library('ring', 'ring.c',
  include_directories: top,
  dependencies: dpdk.partial_dependency(compile_args: true, includes: true))

shm_needs = [
  libm, threads, urcu, xxhash.partial_dependency(compile_args: true),
  cc.find_library('rte_ring', dirs: dpdk.get_variable(pkgconfig: 'libdir')),
  sanitized ? [] : dependency('jemalloc'),
]

shm_library = static_library('shm',
  'counters.c',
  'device_table.c',
  sanitized ? 'heap_malloc.c' : 'heap_jemalloc.c',
  'match_avx2.c',
  'match_build.c',
  'match_index.c',
  'pages.c',
  'plan.c',
  'region.c',
  'room_hand.c',
  'room_walk.c',
  'shm.c',
  'waiting_room.c',
  include_directories: top, dependencies: shm_needs, link_with: ring_library)

shm_dep = declare_dependency(
  link_with: shm_library, include_directories: top, dependencies: shm_needs)
