#include "shm/table/device_table.h" /* SHIM */
