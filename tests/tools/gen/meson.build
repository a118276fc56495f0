unit_tests += {'tools/gen/parts': [gen_parts_dep]}
