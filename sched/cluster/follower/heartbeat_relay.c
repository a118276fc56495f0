#include "sched/cluster/follower/heartbeat_relay.h"

#include "sched/core/pqueue.h"

/* A stamp is late by up to this part of the timeout that it wards off. */
#define LOOKS_PER_TIMEOUT 8
#define PERIOD_MIN_MS 20

#define LOOKS_PER_REPORT 16384

struct watch {
	struct pqueue_node node;
	struct stamp stamp; /* as last sent */
	uint64_t hash;
	int64_t due; /* by g_get_monotonic_time() */
	uint32_t period_ms;
};

struct stamps {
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

struct stamps *stamps_create(const struct shm *shm)
{
	struct stamps *stamps = g_new0(struct stamps, 1);

	stamps->shm = shm;
	stamps->due.before = is_sooner;
	stamps->watches = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	return stamps;
}

void stamps_clear(struct stamps *stamps)
{
	pqueue_free(&stamps->due);
	stamps->due = (struct pqueue){.before = is_sooner};
	g_hash_table_remove_all(stamps->watches);
}

void stamps_destroy(struct stamps *stamps)
{
	stamps_clear(stamps);
	g_hash_table_unref(stamps->watches);
	g_free(stamps);
}

static void schedule(struct stamps *stamps, struct watch *watch, int64_t now)
{
	watch->due = now + watch->period_ms * G_TIME_SPAN_MILLISECOND;
	pqueue_put(&stamps->due, &watch->node);
}

void stamps_watch(struct stamps *stamps, const struct device_entry *entry, uint64_t hash,
                  uint32_t offer_ttl_ms)
{
	const struct device_lease *live = device_live_lease(entry);

	if (live == NULL || g_hash_table_contains(stamps->watches, &live->token.serial))
		return;

	uint32_t timeout =
		live->state == LEASE_BINDING ? offer_ttl_ms : live->listing->heartbeat_ms;

	if (timeout == 0)
		return;

	struct watch *watch = g_new(struct watch, 1);

	*watch = (struct watch){
		.stamp = {.device = entry->id, .serial = live->token.serial},
		.hash = hash,
		.period_ms = MAX(timeout / LOOKS_PER_TIMEOUT, PERIOD_MIN_MS),
	};
	g_hash_table_insert(stamps->watches, &watch->stamp.serial, watch);
	schedule(stamps, watch, g_get_monotonic_time());
}

/* Returns whether the lease is still live. */
static bool look(const struct stamps *stamps, struct watch *watch, GByteArray *frame)
{
	const struct device_entry *entry =
		device_table_find(stamps->shm->devices, &watch->stamp.device, watch->hash);
	const struct device_lease *live = device_live_lease(entry);

	if (live == NULL || live->token.serial != watch->stamp.serial)
		return false;
	if (entry->heard != watch->stamp.heard) {
		struct codec codec = start_message(frame, MESSAGE_STAMP);

		watch->stamp.heard = entry->heard;
		code_stamp(&codec, &watch->stamp);
	}
	return true;
}

void stamps_report(struct stamps *stamps, GByteArray *frame)
{
	int64_t now = g_get_monotonic_time();

	for (int looks = 0; looks < LOOKS_PER_REPORT; looks++) {
		struct watch *watch = watch_of(pqueue_first(&stamps->due));

		if (watch == NULL || watch->due > now)
			return;
		if (look(stamps, watch, frame)) {
			schedule(stamps, watch, now);
		} else {
			pqueue_remove(&stamps->due, &watch->node);
			g_hash_table_remove(stamps->watches, &watch->stamp.serial);
		}
	}
}
