formats_lib = static_library('formats',
  'address.c',
  'device_id.c',
  dependencies: spec_dep)

formats_dep = declare_dependency(link_with: formats_lib, dependencies: spec_dep)
