config_needs = [formats_dep, policy_dep, settings_dep]

config_dep = declare_dependency(
  link_with: static_library('config', 'checks.c', 'config_file.c', 'printing.c', 'tenants.c',
    'values.c',
    dependencies: config_needs),
  dependencies: config_needs)

# A library of its own, since the simulator reads a configuration but links no TLS.
credentials_dep = declare_dependency(
  link_with: static_library('credentials', 'credentials.c', dependencies: [api_dep, config_dep]),
  dependencies: [api_dep, config_dep])
