policy_lib = static_library('policy',
  'catalog.c', 'options.c', 'stack.c',
  'drf.c', 'external.c', 'fifo.c', 'gang.c', 'irs.c', 'irs_claims.c', 'priority.c', 'random.c',
  'shim.c', 'srsf.c', 'thrift.c', 'thrift_guard.c', 'thrift_market.c', 'thrift_recruit.c', 'tiers.c',
  # Every hook is handed the same arguments, and most need only some.
  c_args: '-Wno-unused-parameter',
  include_directories: top,
  dependencies: [spec_dep, glib, jansson, libm, dependency('dl')])

policy_dep = declare_dependency(link_with: policy_lib, dependencies: [spec_dep, glib, jansson, libm])

install_headers('policy.h', subdir: 'muster')
