puppets = []
foreach name, version : {'punch': 'MUSTER_POLICY_VERSION', 'judy': 'MUSTER_POLICY_VERSION', 'dated': '0'}
  puppets += shared_module(name, 'puppet.c', name_prefix: '', include_directories: top,
    c_args: ['-Wno-unused-parameter', '-DPUPPET_NAME="@0@"'.format(name), '-DPUPPET_VERSION=' + version])
endforeach

rig_dep = declare_dependency(
  link_with: static_library('rig', 'memory_store.c', 'rig.c', 'rig_phones.c',
    dependencies: [answer_dep, cmocka, core_dep], build_by_default: false),
  compile_args: '-DPUPPETS="@0@"'.format(meson.current_build_dir()),
  dependencies: [answer_dep, core_dep])

unit_tests += {'sched/core/supply': [core_dep]}
foreach name : ['binder', 'drf', 'explain', 'gangs', 'invariants', 'policies', 'revocations', 'rounds', 'seats', 'stack', 'thrift']
  unit_tests += {'sched/core' / name: [rig_dep]}
endforeach
