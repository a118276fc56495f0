policy_lib = static_library('policy',
  'catalog.c', 'options.c', 'stack.c',
  'builtin/drf.c', 'builtin/external.c', 'builtin/fifo.c', 'builtin/gang.c', 'builtin/irs.c', 'irs_claims.c', 'builtin/priority.c', 'builtin/random.c',
  'builtin/shim.c', 'builtin/srsf.c', 'builtin/thrift/thrift.c', 'builtin/thrift/guard.c', 'builtin/thrift/market.c', 'builtin/thrift/recruit.c', 'builtin/tiers.c',
  # Every hook is handed the same arguments, and most need only some.
  c_args: '-Wno-unused-parameter',
  include_directories: top,
  dependencies: [spec_dep, glib, jansson, libm, dependency('dl')])

policy_dep = declare_dependency(link_with: policy_lib, dependencies: [spec_dep, glib, jansson, libm])

install_headers('policy.h', subdir: 'muster')
