#include "sched/store/etcd/client.h" /* SHIM */
