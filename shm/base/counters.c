/* The counters' names. */
#include "shm/base/counters.h"

#include <assert.h>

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
	[COUNT_ENCRYPTED_REQUESTS] = "encrypted_requests",
	[COUNT_CLEAR_REFUSALS] = "clear_refusals",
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
	assert(counter < COUNTER_KINDS);
	return counter_names[counter];
}

const char *drop_reason_name(enum drop_reason reason)
{
	assert(reason < DROP_REASONS);
	return drop_reason_names[reason];
}
