frames_dep = declare_dependency(sources: files('frames.c'), dependencies: net_dep)

unit_tests += {
  'dataplane/net/datagrams': [frames_dep],
  'dataplane/net/drops': [frames_dep, glib],
  'dataplane/net/neighbours': [frames_dep],
  'dataplane/net/templates': [frames_dep],
}
