/* A watch for each live lease or binding that has a timeout, in a heap by when it is next due. */
#include "sched/cluster/follower/heartbeat_relay.h"

#include "sched/base/pqueue.h"
#include "shm/base/invariant.h"

/* A heartbeat reaches the leader late by up to this part of its timeout. */
#define LOOKS_PER_TIMEOUT 8
#define PERIOD_MIN_MS 20

/* This bounds the work of one turn. */
#define LOOKS_PER_REPORT 16384

struct watch {
	struct pqueue_node node;
	struct heartbeat heartbeat; /* as last sent */
	uint64_t hash;
	int64_t due; /* by g_get_monotonic_time() */
	uint32_t period_ms;
};

struct heartbeat_relay {
	const struct shm *shm;
	struct pqueue due;
	GHashTable *watches; /* by serial */
};

static struct watch *watch_of(const struct pqueue_node *node)
{
	return node != NULL ? CONTAINER_OF(node, struct watch, node) : NULL;
}

static bool is_sooner(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return watch_of(a)->due < watch_of(b)->due;
}

struct heartbeat_relay *heartbeat_relay_create(const struct shm *shm)
{
	struct heartbeat_relay *relay = g_new0(struct heartbeat_relay, 1);

	relay->shm = shm;
	relay->due.before = is_sooner;
	relay->watches = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	return relay;
}

void heartbeat_relay_destroy(struct heartbeat_relay *relay)
{
	pqueue_free(&relay->due);
	g_hash_table_unref(relay->watches);
	g_free(relay);
}

static void schedule(struct heartbeat_relay *relay, struct watch *watch, int64_t now)
{
	assert(watch->period_ms > 0);
	watch->due = now + watch->period_ms * G_TIME_SPAN_MILLISECOND;
	pqueue_put(&relay->due, &watch->node);
}

void heartbeat_relay_watch(struct heartbeat_relay *relay, const struct device_entry *entry,
                           uint64_t hash, uint32_t offer_ttl_ms)
{
	const struct device_lease *live = device_live_lease(entry);

	if (live == NULL || g_hash_table_contains(relay->watches, &live->token.serial))
		return;

	uint32_t timeout =
		live->state == LEASE_BINDING ? offer_ttl_ms : live->listing->heartbeat_ms;

	if (timeout == 0)
		return;

	struct watch *watch = g_new(struct watch, 1);

	*watch = (struct watch){
		.heartbeat = {.device = entry->id, .serial = live->token.serial},
		.hash = hash,
		.period_ms = MAX(timeout / LOOKS_PER_TIMEOUT, PERIOD_MIN_MS),
	};
	g_hash_table_insert(relay->watches, &watch->heartbeat.serial, watch);
	schedule(relay, watch, g_get_monotonic_time());
}

/* Returns whether the lease is still live. */
static bool look(const struct heartbeat_relay *relay, struct watch *watch, GByteArray *frame)
{
	const struct device_entry *entry =
		device_table_find(relay->shm->devices, &watch->heartbeat.device, watch->hash);
	const struct device_lease *live = device_live_lease(entry);

	if (live == NULL || live->token.serial != watch->heartbeat.serial)
		return false;
	if (entry->heard != watch->heartbeat.heard) {
		watch->heartbeat.heard = entry->heard;
		code_heartbeat(NEW_MESSAGE(frame, MESSAGE_HEARTBEAT), &watch->heartbeat);
	}
	return true;
}

void heartbeat_relay_report(struct heartbeat_relay *relay, GByteArray *frame)
{
	int64_t now = g_get_monotonic_time();

	for (int looks = 0; looks < LOOKS_PER_REPORT; looks++) {
		struct watch *watch = watch_of(pqueue_first(&relay->due));

		if (watch == NULL || watch->due > now)
			return;
		if (look(relay, watch, frame)) {
			schedule(relay, watch, now);
		} else {
			pqueue_remove(&relay->due, &watch->node);
			g_hash_table_remove(relay->watches, &watch->heartbeat.serial);
		}
	}
}
