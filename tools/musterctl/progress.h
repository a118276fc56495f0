/* How far a round has come, for people. */
#pragma once

#include <jansson.h>

/* Such as "[####++....] 40/100 reported, 20 running". The caller frees it. */
char *progress_describe(json_t *round);
