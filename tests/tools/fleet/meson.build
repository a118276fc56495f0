unit_tests += {'tools/fleet/fleet': [fleet_dep]}
