emulator_needs = [formats_dep, libm, libmuster_dep, xxhash]
emulator_dep = declare_dependency(
  link_with: static_library('emulator', 'emulated_device.c', 'habits.c',
    dependencies: emulator_needs),
  dependencies: emulator_needs)
