#include "shm/base/pages.h" /* SHIM */
