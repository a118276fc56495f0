service_needs = [settings_dep, store_dep, dependency('libsystemd')]

service_dep = declare_dependency(
  link_with: static_library('service', 'account.c', 'background.c', 'capabilities.c', 'log.c', 'supervisor.c',
    dependencies: service_needs),
  dependencies: service_needs)
