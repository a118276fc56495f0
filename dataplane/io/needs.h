/*
 * What this machine or this user lacks for the configured port, and how to supply it. It only
 * looks, and it overlooks whatever a running server would hold. For the main thread.
 */
#pragma once

#include "dataplane/dataplane.h"

/* An indented line for each lack, each starting with a newline; or NULL if it finds none. */
char *needs_unmet(const struct dataplane_config *config);
