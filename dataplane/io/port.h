#include "dataplane/io/dpdk/port.h" /* SHIM */
