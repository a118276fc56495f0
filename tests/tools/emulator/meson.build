unit_tests += {'tools/emulator/emulated_device': [emulator_dep]}
