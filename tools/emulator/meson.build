emulator_lib = static_library('emulator', 'emulated_device.c',
  dependencies: [libm, libmuster_dep, xxhash])

emulator_dep = declare_dependency(link_with: emulator_lib, dependencies: [libm, libmuster_dep, xxhash])
