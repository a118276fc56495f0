/* What all of a process's clients of etcd have in common. Any thread may use it. */
#pragma once

#include <glib.h>

#include "sched/config/cluster_options.h"

struct etcd_shared {
	_Atomic uint64_t cluster_id; /* of the etcd that they keep to; 0 until one has answered */
	_Atomic uint64_t
		strangers; /* a bit for each endpoint that the log has named as another's */
	_Atomic bool has_lost_commits; /* the log's writer has found that etcd was put back */
	_Atomic unsigned reloads;      /* a client connects anew when this has changed */
	_Atomic unsigned endpoint;     /* the last to answer, at which a new client starts */
	struct etcd_figures figures;

	GMutex lock;    /* guards the rest */
	char *password; /* the latest that was read */
	char *accepted; /* the latest that etcd took, or NULL */
};

/* `password` may be NULL. */
struct etcd_shared *etcd_shared_create(const char *password);
void etcd_shared_destroy(struct etcd_shared *shared);

/* Has each client read the TLS files again, and log in with this password from now on. NULL leaves
 * the password as it is. */
void etcd_shared_reload(struct etcd_shared *shared, const char *password);

/* The passwords to try in turn, up to a NULL: the latest, and the one that etcd took before. So a
 * node can be given a new one before etcd is. Free them with etcd_passwords_free(). */
char **etcd_shared_passwords(struct etcd_shared *shared);
void etcd_passwords_free(char **passwords);
void etcd_shared_note_accepted(struct etcd_shared *shared, const char *password);
