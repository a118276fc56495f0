#include "sched/store/etcd/etcd_store.h" /* SHIM */
