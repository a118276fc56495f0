/* The answerer's insides, shared by the files of this folder. All belongs to its one thread. */
#pragma once

#include "dataplane/answer/answer.h"
#include "dataplane/answer/budget.h"
#include "dataplane/answer/gate.h"
#include "dataplane/answer/pacing.h"
#include "dataplane/answer/sampler.h"
#include "dataplane/wire/request.h"
#include "dataplane/wire/ticket.h"
#include "shm/room/waiting_room.h"

/* One request on its way to being a reply. */
struct exchange {
	alignas(CACHE_LINE) struct datagram *datagram; /* of the request's size until answered */
	uint64_t hash;
	struct device_probe probe;
	struct device_entry *entry; /* or NULL */
	struct match_query *query;  /* NULL unless it is a CHECKIN */
	struct wire_checkin checkin;
	uint32_t room_guess;
	bool address_proven; /* so the reply may be longer than the request */

	/* The sender. Only its profile is kept up in online mode. */
	struct waiting_device device;
	/* Any request but CHECKIN. It points into the datagram, so read it before replying. */
	struct wire_request request;
};

struct answerer {
	struct exchange exchanges[BURST_MAX];
	struct ticket_batch tickets;

	struct shm *shm;
	unsigned worker;
	struct channel channel;
	size_t answers_owed;

	/* These hold for one burst. */
	struct plan *plan;
	int64_t now;
	uint64_t unseen_serial; /* as it was before the burst's look-ups */
	uint32_t clock;         /* `now`, as headers carry it */
	uint32_t clock_epoch;
	bool any_open;
	bool any_funded;
	const _Atomic uint64_t *searched; /* the set that queries have their `first` of */
	struct ticket_terms ticket_terms; /* with turn 0 */
	struct datagram *burst;
	const struct path_source *paths;
	uint32_t holders; /* places in the burst */

	uint32_t attribute_count; /* past it, the values of every exchange are missing */
	struct pacing pacing;
	struct match_query queries[BURST_MAX];
	struct gate gate;
	struct budget_chunks chunks;
	struct sampler sampler;
};

static inline void tally(struct answerer *answerer, enum counter counter)
{
	counter_add(&answerer->channel.counters->counts[counter], 1);
}

static inline const struct device_id *sender(const struct exchange *exchange)
{
	return &wire_header_of(exchange->datagram->payload)->device;
}

static inline void note_holder(struct answerer *answerer, const struct exchange *exchange)
{
	answerer->holders |= 1U << (exchange->datagram - answerer->burst);
}

static inline bool from_holders_address(const struct exchange *exchange)
{
	return memcmp(&exchange->entry->address, &exchange->datagram->source,
	              sizeof(struct device_address)) == 0;
}

/* checkin.c. Its profile has been read, and matched if any round is open or funded. */
void answer_checkin(struct answerer *answerer, struct exchange *exchange);

/* offline.c. A check-in is admitted to the waiting room if the device can stay. */
void answer_bound(struct answerer *answerer, struct exchange *exchange);
bool admit_to_room(struct answerer *answerer, struct exchange *exchange);
void leave_room(struct answerer *answerer, struct exchange *exchange);

/* leases.c */
void answer_accept(struct answerer *answerer, struct exchange *exchange);
void answer_ping(struct answerer *answerer, struct exchange *exchange);
void answer_report(struct answerer *answerer, struct exchange *exchange);
void answer_leave(struct answerer *answerer, struct exchange *exchange);

/* relay.c. The reply comes from answer_next_decided(), or is WAIT if there is no room to ask. */
void relay_request(struct answerer *answerer, struct exchange *exchange, struct event *event);

/* Whether the control thread has room for it. A device with no lease to end finds the ring full a
 * little sooner, so that a rush for seats cannot keep holders from reporting. */
bool relay_has_room(const struct answerer *answerer, const struct event *event);

/* Writes the reply that `answer` calls for into a datagram with no request in it. */
void relay_answer(struct answerer *answerer, const struct answer *answer, struct datagram *datagram,
                  struct return_path *path);
