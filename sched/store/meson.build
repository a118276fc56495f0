sqlite = dependency('sqlite3', version: '>= 3.37')

store_lib = static_library('store',
  'columns.c', 'sqlite/backup.c', 'sqlite/rows.c', 'sqlite/schema.c', 'sqlite/sqlite_store.c', 'state_folder.c',
  include_directories: top, dependencies: [spec_dep, sqlite])

store_dep = declare_dependency(link_with: store_lib, dependencies: [spec_dep, sqlite])

etcd_needs = [store_dep, dependency('libcurl')]

etcd_dep = declare_dependency(
  link_with: static_library('etcd',
    'codec.c', 'etcd/client.c', 'etcd/log.c', 'etcd/etcd_store.c', 'etcd/log_index.c', 'etcd/packed_record.c',
    dependencies: etcd_needs),
  dependencies: etcd_needs)
