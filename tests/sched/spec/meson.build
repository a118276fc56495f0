unit_tests += {
  'sched/spec/condition': [spec_dep],
  'sched/spec/job_spec': [spec_dep],
  'sched/spec/typed_conditions': [spec_dep],
  'sched/spec/values': [spec_dep],
}
