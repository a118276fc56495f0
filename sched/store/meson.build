store_needs = [spec_dep, dependency('sqlite3', version: '>= 3.37')]

store_dep = declare_dependency(
  link_with: static_library('store', 'codec.c', 'columns.c', 'state_folder.c',
    'sqlite/backup.c', 'sqlite/copy.c', 'sqlite/loss.c', 'sqlite/schema.c',
    'sqlite/sqlite_store.c', 'sqlite/wal.c',
    dependencies: store_needs),
  dependencies: store_needs)

etcd_needs = [store_dep, dependency('libcurl'), dependency('libzstd')]

etcd_dep = declare_dependency(
  link_with: static_library('etcd', 'etcd/client.c', 'etcd/etcd_store.c', 'etcd/log.c',
    'etcd/log_index.c', 'etcd/packed_record.c', 'etcd/shared.c', dependencies: etcd_needs),
  dependencies: etcd_needs)
