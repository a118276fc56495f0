/* A node, as the leader knows it. Private to the hub. */
#pragma once

#include "sched/cluster/link/link.h"
#include "sched/cluster/link/messages.h"

struct peer {
	struct link *link;
	uint64_t number; /* never used again under this leader */
	char *name;      /* NULL until its HELLO */
	unsigned slot;
	struct node_status status;
	bool has_served;

	GArray *events;      /* struct event, not yet put to the core */
	GByteArray *answers; /* to those that were, not yet committed */
	GByteArray *frame;
	bool is_introduced;
	size_t next_part; /* of the device table */
	int64_t last_pulse;
};

/* The nodes that this leader has known, for `musterctl cluster`. */
struct roster;

struct roster *roster_create(void);
void roster_destroy(struct roster *roster);

/* After each status, and once more as it leaves. */
void roster_note(struct roster *roster, const struct peer *peer, bool is_linked);

/* A new string of JSON: an array, in the order of the names. */
char *roster_text(struct roster *roster, int64_t now, uint64_t settings_digest);
