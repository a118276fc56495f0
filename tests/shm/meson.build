unit_tests += {
  'shm/channel/ring': [shm_dep],
  'shm/match/conditions': [shm_dep, spec_dep],
  'shm/match/match_index': [shm_dep],
  'shm/memory/region': [shm_dep],
  'shm/room/waiting_room': [shm_dep],
  'shm/room/walk': [shm_dep],
  'shm/series/series_table': [shm_dep],
  'shm/shm': [shm_dep],
  'shm/table/device_table': [shm_dep],
  'shm/typed/typed_value': [typed_dep, libm],
}
