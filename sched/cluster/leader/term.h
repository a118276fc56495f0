/*
 * One spell as leader: a control thread with a core of its own, loaded from etcd. Its node's
 * workers reach it over a link like any other's, so nothing else changes when a term begins or
 * ends. Only the node's main thread calls these.
 */
#pragma once

#include "sched/api/api.h"
#include "sched/cluster/leader/standby.h"
#include "sched/cluster/membership/membership.h"

/* All that is pointed to must outlive the term. */
struct term_setup {
	const struct cluster_options *options;
	const struct membership *membership;
	int64_t number; /* the revision of the leader's key */
	int listener;
	struct standby *standby; /* which lends its index for the term */
	struct shm *workers;     /* the node's, for their counters */
	struct reloader reloader;
	json_t *known_nodes;   /* the last leader's node list, or NULL; only this is copied */
	uint64_t first_serial; /* as the election found it */
};

struct term;

/* Starts the control thread, with a copy of the settings. */
struct term *term_begin(const struct term_setup *setup, const struct settings *settings);

int64_t term_number(const struct term *term);
void term_request_reload(struct term *term);

/* For a secret that the election has found in etcd. */
void term_change_key(struct term *term, const uint8_t link_key[LINK_KEY_SIZE]);

/* Asks the thread to end, and does not wait. With `still_leads` it makes a last commit. */
void term_end(struct term *term, bool still_leads);

/* After term_end(): waits until it will write no more to etcd. Freeing a large core takes longer.
 */
void term_await_last_commit(struct term *term);

/* Whether its thread has neither taken a turn nor called etcd for ten TTLs, or for thirty while
 * it loads or ends. Call it every turn. */
bool term_has_hung(struct term *term);

/* A term also ends by itself, if it cannot start. */
bool term_has_ended(const struct term *term);

/* Waits for the thread, and frees the term. Returns false if it could not start while it led. */
bool term_join(struct term *term, GError **error);
