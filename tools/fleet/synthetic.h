/* The built-in fleet: made-up phones, from old and slow to new and fast. For fleet.c. */
#pragma once

#include "tools/fleet/fleet.h"

/* With all but its work scales. */
struct fleet *synthetic_fleet(void);
