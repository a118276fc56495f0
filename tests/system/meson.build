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

# What tests/cluster uses too.
world_dep = declare_dependency(
  link_with: static_library('world', 'audit.c', 'ledger.c', 'network.c', 'owner.c', 'phones.c',
    'rules.c', 'series.c', 'settings.c', 'slices.c', 'worker.c', 'world.c',
    dependencies: [cmocka, emulator_dep, rig_dep, sched_dep, xxhash], build_by_default: false),
  dependencies: [emulator_dep, rig_dep, sched_dep, xxhash])

single_server = declare_dependency(sources: files('disk.c', 'seams.c', 'server.c'), link_args: seams)

unit_tests += {'system/faults': [single_server, world_dep]}
