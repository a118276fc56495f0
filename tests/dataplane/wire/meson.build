samples_dep = declare_dependency(sources: files('samples.c'), dependencies: wire_dep)
manual = '-DPROTOCOL_MANUAL="@0@"'.format(meson.project_source_root() / 'docs/protocol.md')
vectors = '-DAUTH_VECTORS="@0@"'.format(meson.project_source_root() / 'tests/vectors/auth.json')

unit_tests += {
  'dataplane/wire/auth': [samples_dep, spec_dep, declare_dependency(compile_args: vectors)],
  'dataplane/wire/messages': [samples_dep],
  'dataplane/wire/tickets': [wire_dep],
  'dataplane/wire/vectors': [
    libmuster_dep, samples_dep, spec_dep, declare_dependency(compile_args: manual)],
}
