#include "tools/config/config_file.h" /* SHIM */
