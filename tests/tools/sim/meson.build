unit_tests += {
  'tools/sim/crowd': [sim_dep, script_dep, declare_dependency(link_args: '-Wl,--wrap=server_ask')],
}
