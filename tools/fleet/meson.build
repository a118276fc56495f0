fleet_needs = [formats_dep, libmuster_dep, typed_dep]
fleet_lib = static_library('fleet', 'fleet.c', 'synthetic.c', 'uses.c', dependencies: fleet_needs)

fleet_dep = declare_dependency(link_with: fleet_lib, dependencies: fleet_needs)
