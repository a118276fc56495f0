#include "shm/base/counters.h"

#include <assert.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

static_assert(COUNTER_KINDS <= COUNTER_SLOTS, "the counters outgrew their slots");
static_assert(DROP_REASONS <= DROP_SLOTS, "the drop reasons outgrew their slots");

static const char *const counter_names[COUNTER_KINDS] = {
	[COUNT_RECEIVED] = "received",
	[COUNT_SENT] = "sent",
	[COUNT_CHECKINS] = "checkins",
	[COUNT_ACCEPTS] = "accepts",
	[COUNT_PINGS] = "pings",
	[COUNT_REPORTS] = "reports",
	[COUNT_LEAVES] = "leaves",
	[COUNT_REPLY_OFFER] = "reply_offer",
	[COUNT_REPLY_WAIT] = "reply_wait",
	[COUNT_REPLY_ASSIGN] = "reply_assign",
	[COUNT_REPLY_HOLD] = "reply_hold",
	[COUNT_REPLY_GONE] = "reply_gone",
	[COUNT_REPLY_OK] = "reply_ok",
	[COUNT_REPLY_RETRY] = "reply_retry",
	[COUNT_REPLY_REFUSED] = "reply_refused",
	[COUNT_BAD_TICKETS] = "bad_tickets",
	[COUNT_ID_CONFLICTS] = "id_conflicts",
	[COUNT_RING_FULL] = "ring_full",
	[COUNT_EVICTIONS] = "evictions",
	[COUNT_NEIGHBOUR_REPLIES] = "neighbour_replies",
	[COUNT_ECHO_REPLIES] = "echo_replies",
	[COUNT_XDP_RECEIVED] = "xdp_received",
	[COUNT_POLLS] = "polls",
	[COUNT_EMPTY_POLLS] = "empty_polls",
	[COUNT_IDLE_NS] = "idle_ns",
	[COUNT_BAD_KEYS] = "bad_keys",
	[COUNT_STALE_REQUESTS] = "stale_requests",
	[COUNT_REPLAYS] = "replays",
	[COUNT_REVOKED_REQUESTS] = "revoked_requests",
};

static const char *const drop_reason_names[DROP_REASONS] = {
	[DROP_TRUNCATED] = "truncated",     [DROP_NOT_OURS] = "not_ours",
	[DROP_CHECKSUM] = "checksum",       [DROP_FRAGMENT] = "fragment",
	[DROP_BAD_SOURCE] = "bad_source",   [DROP_OVERSIZE] = "oversize",
	[DROP_MALFORMED] = "malformed",     [DROP_REPLY] = "reply",
	[DROP_SEND_FAILED] = "send_failed",
};

const char *counter_name(enum counter counter)
{
	return counter_names[counter];
}

const char *drop_reason_name(enum drop_reason reason)
{
	return drop_reason_names[reason];
}

static size_t file_size(unsigned workers)
{
	return sizeof(struct counters_file) + workers * sizeof(struct worker_counters);
}

static struct counters_file *map_and_seal(int fd, size_t size)
{
	if (ftruncate(fd, (off_t)size) != 0)
		return NULL;

	void *file = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (file == MAP_FAILED)
		return NULL;
	/* The mapping above stays writable, and no later one can be. */
	if (fcntl(fd, F_ADD_SEALS,
	          F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL)) {
		munmap(file, size);
		return NULL;
	}
	return file;
}

struct counters_file *counters_create(unsigned workers, int *fd)
{
	*fd = memfd_create("muster-counters", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0)
		return NULL;

	struct counters_file *file = map_and_seal(*fd, file_size(workers));

	if (file == NULL) {
		close(*fd);
		return NULL;
	}
	*file = (struct counters_file){
		.magic = COUNTERS_MAGIC,
		.version = COUNTERS_VERSION,
		.header_size = offsetof(struct counters_file, workers),
		.worker_count = workers,
		.worker_size = sizeof(struct worker_counters),
		.counter_kinds = COUNTER_KINDS,
		.drop_reasons = DROP_REASONS,
	};
	return file;
}

void counters_destroy(struct counters_file *file, int fd)
{
	if (file == NULL)
		return;
	munmap(file, file_size(file->worker_count));
	close(fd);
}
