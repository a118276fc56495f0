#include "shm/memory/rcu.h" /* SHIM */
