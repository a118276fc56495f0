trace_dep = declare_dependency(
  link_with: static_library('trace', 'trace/jobs.c', 'trace/visits.c',
    dependencies: [spec_dep, typed_dep, cc.find_library('csv')]),
  dependencies: spec_dep)

musterctl_options_dep = declare_dependency(
  link_with: static_library('musterctl_options', 'options.c', dependencies: spec_dep),
  dependencies: spec_dep)

musterctl = executable('musterctl',
  'audit.c',
  'client.c',
  'commands.c',
  'device/device.c',
  'device/options.c',
  'device/output.c',
  'device/show.c',
  'drain.c',
  'jobs.c',
  'keyboard.c',
  'keys.c',
  'main.c',
  'offenders.c',
  'output.c',
  'rounds.c',
  'series.c',
  'server.c',
  'top.c',
  'trace/trace.c',
  dependencies: [
    formats_dep, libmuster_dep, musterctl_options_dep, tokens_dep, trace_dep,
    dependency('libcurl', version: '>= 7.84'),
  ],
  install: true)
