# A musterd of a later release, as far as its store goes: it has one migration more. The linker
# takes this schema.c, and so leaves the library's.
later_schema = custom_target('later_schema', input: meson.project_source_root() / 'sched/store/sqlite/schema.c',
  output: 'schema.c', capture: true,
  command: ['sed', '/migrations.. = {/,/^};/s/^};/"ALTER TABLE jobs ADD later INTEGER;"};/', '@INPUT@'])

executable('musterd', later_schema, objects: musterd.extract_all_objects(recursive: false),
  include_directories: top, dependencies: musterd_needs)
