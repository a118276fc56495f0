sqlite = dependency('sqlite3', version: '>= 3.37')

store_lib = static_library('store',
  'sqlite_backup.c', 'sqlite_rows.c', 'sqlite_schema.c', 'sqlite_store.c', 'state_folder.c',
  include_directories: top, dependencies: [spec_dep, sqlite])

store_dep = declare_dependency(link_with: store_lib, dependencies: [spec_dep, sqlite])
