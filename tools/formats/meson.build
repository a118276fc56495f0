formats_lib = static_library('formats',
  'address.c',
  'csv_faults.c',
  'csv_number.c',
  'csv_rule.c',
  'csv_table.c',
  'csv_time.c',
  'flags.c',
  'job_file.c',
  'json_events.c', 'key_file.c',
  'payload_file.c',
  'text_file.c',
  'yaml_file.c',
  dependencies: [spec_dep, wire_dep, dependency('yaml-0.1'), cc.find_library('csv')])

formats_dep = declare_dependency(link_with: formats_lib, dependencies: [spec_dep, wire_dep])
