script_dep = declare_dependency(sources: files('script.c'), dependencies: libmuster_dep)

unit_tests += {
  'tools/libmuster/client': [libmuster_dep, declare_dependency(
    link_args: '-Wl,--wrap=clock_gettime,--wrap=getaddrinfo,--wrap=poll')],
  'tools/libmuster/client_socket': [
    libmuster_dep, declare_dependency(link_args: '-Wl,--wrap=getaddrinfo')],
  'tools/libmuster/constraints': [libmuster_dep, spec_dep],
  'tools/libmuster/holding': [script_dep],
  'tools/libmuster/keys': [script_dep],
  'tools/libmuster/network': [libmuster_dep, answer_fixture_dep],
  'tools/libmuster/results': [script_dep],
  'tools/libmuster/seeking': [script_dep],
  'tools/libmuster/stampede': [libmuster_dep, answer_fixture_dep, glib],
  'tools/libmuster/types': [script_dep],
}
