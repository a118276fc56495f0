/* musterd --move-to: moves a stopped server's state between SQLite and etcd. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* `target` is "etcd" or "sqlite". */
bool move_to(const char *config_path, const char *target, GError **error);
