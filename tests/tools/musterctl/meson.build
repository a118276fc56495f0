unit_tests += {
  'tools/musterctl/options': [musterctl_options_dep],
  'tools/musterctl/trace': [trace_dep],
}
