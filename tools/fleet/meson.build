fleet_lib = static_library('fleet', 'fleet.c', dependencies: formats_dep)

fleet_dep = declare_dependency(link_with: fleet_lib, dependencies: formats_dep)
