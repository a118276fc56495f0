unit_tests += {
  'tools/formats/identifiers': [formats_dep],
  'tools/formats/job_file': [formats_dep],
  'tools/formats/key_file': [formats_dep],
  'tools/formats/yaml': [formats_dep],
}
