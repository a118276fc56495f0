manual_path = declare_dependency(
  compile_args: '-DMANUAL="@0@"'.format(meson.project_source_root() / 'docs/configuration.md'))

unit_tests += {
  'tools/config/config_file': [config_dep],
  'tools/config/manual': [config_dep, manual_path],
}
