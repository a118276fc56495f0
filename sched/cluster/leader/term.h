/*
 * One spell as leader: a control thread with a core of its own, loaded from etcd. Its node's
 * workers reach it over a link like any other's, so nothing else changes when a term begins or
 * ends.
 */
#pragma once

#include "sched/api/api.h"
#include "sched/cluster/membership/options.h"

/* All that is pointed to must outlive the term. */
struct mandate {
	const struct cluster_options *options;
	const struct membership *membership;
	int64_t number; /* the revision of the leader's key */
	int listener;
	const struct shm *workers; /* the node's, for their counters */
	struct reloader reloader;
};

struct term;

/* It copies the settings. */
struct term *term_begin(const struct mandate *mandate, const struct settings *settings);

int64_t term_number(const struct term *term);
void term_request_reload(struct term *term);

/* Asks it to end. `still_leads`: it may make a last commit. */
void term_end(struct term *term, bool still_leads);

/* Whether its thread has neither taken a turn nor called etcd for ten TTLs. Ask often. */
bool term_has_hung(struct term *term);

/* It also ends by itself if it cannot start. */
bool term_has_ended(const struct term *term);

/* Waits for its end, and frees it. False if it could not start. */
bool term_join(struct term *term, GError **error);
