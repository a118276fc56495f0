/* The devices' side of the rig. */
#include "tests/sched/core/rig_phones.h"

struct phone *add_phones(struct rig *rig, size_t count, double cpu, double ram)
{
	size_t first = rig->phones->len;

	for (size_t i = first; i < first + count; i++) {
		struct phone phone = {
			.number = i, .values = {cpu, ram}, .stay_ms = STAY_UNLIMITED, .host = 1};

		g_ptr_array_add(rig->phones, g_memdup2(&phone, sizeof(phone)));
	}
	return phone_at(rig, first);
}

struct phone *phone_at(const struct rig *rig, size_t index)
{
	assert_true(index < rig->phones->len);
	return rig->phones->pdata[index];
}

static void hear(struct phone *phone, const struct wire_reply *reply)
{
	phone->reply = reply->header.type;
	if (phone->reply == WIRE_ASSIGN) {
		phone->state = WORKING;
		phone->seat = reply->assign;
		phone->lease = reply->assign.lease;
		*(char *)mempcpy(phone->endpoint, reply->endpoint.data, reply->endpoint.size) =
			'\0';
		*(char *)mempcpy(phone->payload, reply->payload.data, reply->payload.size) = '\0';
	} else if (phone->reply == WIRE_HOLD) {
		phone->state = HOLDING;
		phone->seat =
			(struct wire_assign){.job = reply->hold.job, .round = reply->hold.round};
		phone->lease = reply->hold.lease;
	} else if (phone->reply == WIRE_GONE) {
		phone->state = UNSEATED;
		phone->reason = reply->gone.reason;
		phone->report_state = reply->report_state;
	} else if (phone->reply == WIRE_WAIT) {
		phone->wait_reason = reply->wait.reason;
		phone->delay_ms = reply->wait.delay_ms;
	} else if (phone->reply == WIRE_OFFER) {
		phone->delay_ms = reply->offer.delay_ms;
	} else if (phone->reply == WIRE_OK) {
		phone->state = UNSEATED;
		phone->speed = reply->ok.speed > 0 ? reply->ok.speed : phone->speed;
	}
}

void deliver_answers(struct rig *rig)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	struct return_path path;
	struct wire_reply reply;
	size_t size;

	for (int i = 0; i < RIG_WORKERS; i++) {
		while ((size = answer_next_decided(rig->answerers[i], datagram, &path, rig->now)) >
		       0) {
			struct phone *phone;

			memcpy(&phone, path.bytes, sizeof(phone));
			assert_int_equal(wire_reply_read(datagram, size, &reply), WIRE_VALID);
			hear(phone, &reply);
		}
	}
}

static void path_to_phone(void *phone, size_t index, struct return_path *path)
{
	assert_int_equal(index, 0);
	memcpy(path->bytes, &phone, sizeof(phone));
}

struct exchange {
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;
};

static void send_request(struct rig *rig, struct phone *phone, struct wire_request request,
                         struct exchange *exchange)
{
	struct datagram datagram = {exchange->datagram, 0, {{0xfd, [15] = phone->host}}};

	memcpy(request.header.device.bytes, &phone->number, sizeof(phone->number));
	datagram.size = wire_request_write(&request, WIRE_PAYLOAD_MAX, exchange->datagram);
	answer_requests(rig->answerers[phone->worker], &datagram, 1,
	                &(struct path_source){path_to_phone, phone}, rig->now);
	phone->reply = 0;
	if (datagram.size > 0) {
		assert_int_equal(
			wire_reply_read(exchange->datagram, datagram.size, &exchange->reply),
			WIRE_VALID);
		hear(phone, &exchange->reply);
	}
}

/* The request points to `values`. */
static struct wire_request with_profile(const struct rig *rig, const struct phone *phone,
                                        enum wire_type type, double values[LEASE_VALUES_MAX])
{
	const struct attribute_list *attributes = &rig->core->model.settings.attributes;

	memcpy(values, phone->values, sizeof(phone->values));
	memcpy(values + attributes->count, phone->tags, sizeof(phone->tags));
	return (struct wire_request){
		.header = {.type = type, .flags = WIRE_FLAG_TYPES},
		.profile = {attributes->id, phone->speed, attributes->count + phone->tag_count,
	                    phone->runtime != 0, values, &phone->runtime},
	};
}

static bool pick_offer(struct phone *phone, struct wire_bytes entries)
{
	struct wire_offer_item entry;

	while (wire_offer_item_next(&entries, &entry)) {
		if (phone->picky && entry.constraint.size > 0)
			continue;
		phone->offer = (struct kept_offer){entry.job, entry.round,
		                                   .ticket_size = entry.ticket.size};
		memcpy(phone->offer.ticket, entry.ticket.data, entry.ticket.size);
		return true;
	}
	return false;
}

uint32_t check_in(struct rig *rig, struct phone *phone)
{
	double values[LEASE_VALUES_MAX];
	struct wire_request request = with_profile(rig, phone, WIRE_CHECKIN, values);
	struct exchange exchange = {0};

	request.checkin = (struct wire_checkin){.stay_ms = phone->stay_ms};
	do {
		send_request(rig, phone, request, &exchange);
		if (phone->reply != WIRE_OFFER)
			return 0;
		if (pick_offer(phone, exchange.reply.items))
			return phone->offer.job;
		request.checkin.cursor = exchange.reply.offer.cursor;
	} while (request.checkin.cursor != 0);
	return 0;
}

void send_accept(struct rig *rig, struct phone *phone)
{
	const struct kept_offer *offer = &phone->offer;
	double values[LEASE_VALUES_MAX];
	struct wire_request request = with_profile(rig, phone, WIRE_ACCEPT, values);
	struct exchange exchange;

	request.accept =
		(struct wire_accept){offer->job, offer->round, {offer->ticket, offer->ticket_size}};
	send_request(rig, phone, request, &exchange);
}

void send_about_lease(struct rig *rig, struct phone *phone, enum wire_type type, bool failed)
{
	struct wire_request request = {
		.header.type = type, .lease = phone->lease, .result = phone->result};
	struct exchange exchange;

	request.report = (struct wire_report){failed, phone->took_ms, phone->stay_ms};
	send_request(rig, phone, request, &exchange);
}

int accept_offer(struct rig *rig, struct phone *phone)
{
	send_accept(rig, phone);
	settle(rig);
	return phone->reply;
}

static int tell(struct rig *rig, struct phone *phone, enum wire_type type, bool failed)
{
	send_about_lease(rig, phone, type, failed);
	if (phone->reply == 0)
		settle(rig);
	return phone->reply;
}

int ping(struct rig *rig, struct phone *phone)
{
	return tell(rig, phone, WIRE_PING, false);
}

int report(struct rig *rig, struct phone *phone)
{
	return tell(rig, phone, WIRE_REPORT, false);
}

int report_failure(struct rig *rig, struct phone *phone)
{
	return tell(rig, phone, WIRE_REPORT, true);
}

int leave(struct rig *rig, struct phone *phone)
{
	return tell(rig, phone, WIRE_LEAVE, false);
}

void visit(struct rig *rig, struct phone *phone)
{
	if (phone->state != UNSEATED)
		ping(rig, phone);
	if (phone->state == UNSEATED && check_in(rig, phone) != 0)
		accept_offer(rig, phone);
}

static void visit_all(struct rig *rig)
{
	for (size_t i = 0; i < rig->phones->len; i++)
		visit(rig, phone_at(rig, i));
}

void gather(struct rig *rig)
{
	/* So that each check-in is newer than whatever the phone did before. */
	pass(rig, 1);
	visit_all(rig);
	tick(rig);
	visit_all(rig);
	/* Those who were told to hold learn that their gang is whole. */
	for (size_t i = 0; i < rig->phones->len; i++)
		if (phone_at(rig, i)->state == HOLDING)
			ping(rig, phone_at(rig, i));
}

static bool works_for(const struct phone *phone, const struct job *job)
{
	return phone->state == WORKING && phone->seat.job == job->record.id;
}

uint32_t working_for(const struct rig *rig, const struct job *job)
{
	uint32_t count = 0;

	for (size_t i = 0; i < rig->phones->len; i++)
		count += works_for(phone_at(rig, i), job);
	return count;
}

struct phone *worker_of(const struct rig *rig, const struct job *job)
{
	size_t index = 0;

	while (!works_for(phone_at(rig, index), job))
		index++;
	return phone_at(rig, index);
}

struct phone *seat_phone(struct rig *rig, size_t index)
{
	struct phone *phone = phone_at(rig, index);

	for (int tries = 0; tries < 3 && check_in(rig, phone) == 0; tries++)
		tick(rig);
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
	return phone;
}
