cmocka = dependency('cmocka', required: false, disabler: true)

# Each folder adds `'path/name': [dependencies]` for its tests/path/test_name.c.
unit_tests = {}

subdir('card')
subdir('shm')
subdir('dataplane/wire')
subdir('dataplane/answer')
subdir('dataplane/net')
subdir('sched/spec')
subdir('sched/config')
subdir('sched/core')
subdir('sched/store')
subdir('sched/cluster')
subdir('tools/config')
subdir('tools/emulator')
subdir('tools/fleet')
subdir('tools/formats')
subdir('tools/gen')
subdir('tools/libmuster')
subdir('tools/musterctl')
subdir('tools/musterd')
subdir('tools/sim')
subdir('system')
subdir('cluster')
subdir('fuzz')

foreach name, needs : unit_tests
  folder = import('fs').parent(name)
  source = folder / 'test_' + import('fs').name(name) + '.c'
  program = executable(name.underscorify(), source,
    include_directories: top, dependencies: [cmocka, needs], build_by_default: false)
  test(name, program, timeout: 300)
endforeach
