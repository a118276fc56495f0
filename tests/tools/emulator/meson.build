unit_tests += {
  'tools/emulator/emulated_device': [emulator_dep],
  'tools/emulator/habits': [emulator_dep],
}
