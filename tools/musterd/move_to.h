/* musterd --move-to: moves a stopped server's state between SQLite and etcd. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* `target` is "etcd" or "sqlite". */
/* With a `backup`, that file is read in place of the state folder. */
bool move_to(const char *config_path, const char *target, const char *backup, bool replaces,
             GError **error);
