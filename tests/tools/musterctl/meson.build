unit_tests += {'tools/musterctl/trace': [trace_dep]}
