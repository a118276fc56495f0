puppets = []
foreach name, version : {'punch': 'MUSTER_POLICY_VERSION', 'judy': 'MUSTER_POLICY_VERSION', 'dated': '0'}
  puppets += shared_module(name, 'puppet.c', name_prefix: '', include_directories: top,
    c_args: ['-Wno-unused-parameter', '-DPUPPET_NAME="@0@"'.format(name), '-DPUPPET_VERSION=' + version])
endforeach

rig_dep = declare_dependency(
  link_with: static_library('rig', 'memory_store.c', 'rig.c', 'rig_phones.c',
    dependencies: [answer_dep, cmocka, turn_dep, view_dep], build_by_default: false),
  compile_args: '-DPUPPETS="@0@"'.format(meson.current_build_dir()),
  dependencies: [answer_dep, turn_dep, view_dep])

unit_tests += {'sched/base/expiring_set': [base_dep], 'sched/core/fleet/supply': [core_dep]}
unit_tests += {'sched/core/audit': [rig_dep]}
unit_tests += {'sched/core/fleet/offenders': [rig_dep]}

# The policies, the turn and the views are tested through the core, on the same rig.
foreach name : [
  'core/invariants', 'core/lifecycle/gangs', 'core/lifecycle/rounds', 'core/lifecycle/seats',
  'core/lifecycle/payloads', 'core/lifecycle/results', 'core/lifecycle/skip_failed',
  'core/lifecycle/slices', 'core/lifecycle/crossings', 'core/place/percent', 'core/place/stand_ins',
  'core/place/binder', 'core/plan/budget', 'core/rank/stack', 'core/restore', 'core/revocations',
  'core/series', 'core/tick', 'core/encryption', 'core/updates', 'core/types',
  'core/fleet/claims', 'core/drain',
  'policy/drf', 'policy/policies', 'policy/thrift', 'turn', 'view/device', 'view/explain',
  'view/slices',
  'core/place/preemption', 'core/place/preemption_rules', 'policy/external',
]
  unit_tests += {'sched' / name: [rig_dep]}
endforeach

population_dep = declare_dependency(sources: files('population.c'),
  dependencies: [emulator_dep, rig_dep])

unit_tests += {'sched/core/place/fairness': [population_dep]}
unit_tests += {'sched/core/quotas': [rig_dep]}
unit_tests += {'sched/core/lifecycle/rests': [rig_dep]}
unit_tests += {'sched/core/place/sweep': [rig_dep]}
unit_tests += {'sched/policy/guard': [rig_dep]}
