sqlite = dependency('sqlite3', version: '>= 3.37')

store_lib = static_library('store',
  'columns.c', 'sqlite_backup.c', 'sqlite_rows.c', 'sqlite_schema.c', 'sqlite_store.c', 'state_folder.c',
  include_directories: top, dependencies: [spec_dep, sqlite])

store_dep = declare_dependency(link_with: store_lib, dependencies: [spec_dep, sqlite])

etcd_needs = [store_dep, dependency('libcurl')]

etcd_dep = declare_dependency(
  link_with: static_library('etcd',
    'codec.c', 'etcd.c', 'etcd_log.c', 'etcd_store.c', 'log_index.c', 'packed_record.c',
    dependencies: etcd_needs),
  dependencies: etcd_needs)
