spec_needs = [glib, jansson, libm, typed_dep]

spec_lib = static_library('spec',
  'attributes.c',
  'condition.c',
  'condition_code.c',
  'condition_leaf.c',
  'condition_map.c',
  'condition_parse.c',
  'device_id.c',
  'device_set.c',
  'duration.c',
  'job_spec.c',
  'number.c',
  'problem.c',
  'round_input.c',
  'set_tests.c',
  'value.c',
  'wording.c',
  include_directories: top, dependencies: spec_needs)

spec_dep = declare_dependency(link_with: spec_lib, include_directories: top,
  dependencies: spec_needs)
