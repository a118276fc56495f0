/* The answerer's insides, shared by the files of this folder. All belongs to its one thread. */
#pragma once

#include "dataplane/answer/answer.h"
#include "dataplane/answer/budget.h"
#include "dataplane/answer/pacing.h"
#include "dataplane/answer/sampler.h"
#include "dataplane/wire/request.h"
#include "dataplane/wire/ticket.h"
#include "shm/waiting_room.h"

#define ENTRY_HINTS 1024

/* Where a job's last term was, to save searching for it. The plan may have been freed since. */
struct entry_hint {
	const struct plan *plan;
	uint32_t term;
};

/* One request on its way to being a reply. */
struct exchange {
	struct datagram *datagram;   /* its size is the request's until the reply is finished */
	struct wire_request request; /* points into the datagram, so read it before replying */
	uint64_t hash;
	struct device_entry *entry; /* or NULL */
	bool address_proven;        /* so the reply may be longer than the request */
};

struct answerer {
	struct shm *shm;
	unsigned worker;
	struct channel channel;
	size_t answers_owed;

	/* These hold for one burst. */
	struct plan *plan;
	int64_t now;
	uint32_t clock; /* `now`, as headers carry it */
	bool any_open;
	bool any_funded;
	struct datagram *burst;
	const struct path_source *paths;

	/* The sender of the request in hand. Only its profile is kept up in online mode. */
	struct waiting_device device;

	struct pacing pacing;
	struct exchange exchanges[BURST_MAX];
	struct ticket_batch tickets;
	struct budget_chunks chunks;
	struct sampler sampler;
	struct entry_hint entry_hints[ENTRY_HINTS]; /* by job */
};

static inline void tally(struct answerer *answerer, enum counter counter)
{
	counter_add(&answerer->channel.counters->counts[counter], 1);
}

static inline const struct device_id *sender(const struct exchange *exchange)
{
	return &wire_header_of(exchange->datagram->payload)->device;
}

static inline bool from_holders_address(const struct exchange *exchange)
{
	return memcmp(&exchange->entry->address, &exchange->datagram->source,
	              sizeof(struct device_address)) == 0;
}

/* checkin.c */
void answer_checkin(struct answerer *answerer, struct exchange *exchange);

/* offline.c. A check-in is admitted to the waiting room if the device can stay. */
void answer_bound(struct answerer *answerer, struct exchange *exchange);
bool admit_to_room(struct answerer *answerer, const struct exchange *exchange);
void leave_room(struct answerer *answerer, const struct exchange *exchange);

/* leases.c */
void answer_accept(struct answerer *answerer, struct exchange *exchange);
void answer_ping(struct answerer *answerer, struct exchange *exchange);
void answer_report(struct answerer *answerer, struct exchange *exchange);
void answer_leave(struct answerer *answerer, struct exchange *exchange);

/* relay.c. The reply comes from answer_next_decided(), or is WAIT if there is no room to ask. */
void relay_request(struct answerer *answerer, struct exchange *exchange, struct event *event);

/* Writes the reply that `answer` calls for into a datagram with no request in it. */
void relay_answer(struct answerer *answerer, const struct answer *answer, struct datagram *datagram,
                  struct return_path *path);
