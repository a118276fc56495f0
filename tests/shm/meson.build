unit_tests += {
  'shm/device_table': [shm_dep],
  'shm/match_conditions': [shm_dep, spec_dep],
  'shm/match_index': [shm_dep],
  'shm/region': [shm_dep],
  'shm/room_walk': [shm_dep],
  'shm/shm': [shm_dep],
  'shm/waiting_room': [shm_dep],
}
