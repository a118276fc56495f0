store_contract = declare_dependency(
  sources: files('store_contract.c'),
  compile_args: '-DSTORE_FIXTURES="@0@"'.format(meson.current_source_dir()))

real_etcd = declare_dependency(sources: files('etcd/real_etcd.c'))

unit_tests += {
  'sched/store/etcd/etcd_store': [etcd_dep, real_etcd, store_contract],
  'sched/store/etcd/packed_record': [etcd_dep],
  'sched/store/sqlite/sqlite_store': [store_dep, store_contract],
}
