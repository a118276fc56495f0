unit_tests += {'tools/musterd/config': [config_dep]}
