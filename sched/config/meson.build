settings_dep = declare_dependency(
  link_with: static_library('settings', 'settings.c', 'table.c', dependencies: [shm_dep, spec_dep]),
  dependencies: [shm_dep, spec_dep])
