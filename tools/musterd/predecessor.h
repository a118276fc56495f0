/* A running server's side of a takeover. For the main thread, between the turns of its loop. */
#pragma once

#include "sched/store/state_folder.h"
#include "tools/musterd/ports.h"
#include "tools/service/supervisor.h"

/* The parts of the server, all of which must outlive the predecessor. */
struct predecessor_options {
	const char *state;
	struct state_folder *folder;
	struct supervisor *supervisor;
	struct ports *ports;
	struct shm *shm;
	struct control *control; /* with `store`; or, in a cluster: */
	struct store *store;
	struct node *node;
	const _Atomic int64_t *reload_asked; /* last, by g_get_monotonic_time() */
};

struct predecessor;

/* Takes over `listener`, which an earlier server has handed over, or with -1 makes its own. The
 * supervisor's descriptor is readable whenever there is something to attend to. */
struct predecessor *predecessor_create(const struct predecessor_options *options, int listener);
void predecessor_destroy(struct predecessor *self);

/* Never waits. Returns whether the server goes on. If not, it is replaced, or `error` is set. */
bool predecessor_attend(struct predecessor *self, GError **error);
