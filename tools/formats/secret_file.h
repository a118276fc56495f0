#include "tools/formats/text_file.h" /* SHIM */
