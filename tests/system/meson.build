# See seams.h.
seams = []
foreach name : [
  'api_act', 'api_collect', 'api_is_busy', 'api_respond_in_trouble', 'api_respond', 'api_review',
  'api_wake_descriptor', 'binder_tick', 'committer_begin', 'committer_create', 'committer_wait',
  'g_usleep', 'planner_update', 'ppoll', 'allotments_set', 'randombytes_buf', 'ranker_tick', 'shm_now',
  'shm_set_clock', 'turn_start',
]
  seams += '-Wl,--wrap=' + name
endforeach

world_dep = declare_dependency(
  sources: files('audit.c', 'disk.c', 'ledger.c', 'network.c', 'owner.c', 'phones.c', 'rules.c',
                 'seams.c', 'series.c', 'server.c', 'slices.c', 'world.c'),
  link_args: seams,
  dependencies: [emulator_dep, rig_dep, sched_dep, xxhash])

unit_tests += {'system/faults': [world_dep]}
