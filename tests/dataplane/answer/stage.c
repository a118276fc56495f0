#include "tests/dataplane/answer/stage.h"

#include <stdlib.h>

#include "shm/base/device_hash.h"

#define ENDPOINT "trainer.example:8443"

static void save_number(void *context, size_t index, struct return_path *path)
{
	(void)context;
	*path = (struct return_path){{index + 1}};
}

const struct path_source numbered_paths = {.save = save_number};

int stage_setup(void **state)
{
	struct shm_options options = {
		.workers = STAGE_WORKERS, .hash_seed = 7, .single_threaded = true};
	struct stage *stage = calloc(1, sizeof(*stage));

	*state = stage;
	stage->shm = shm_create(&options);
	stage->rules = (struct plan_rules){.attributes = {STAGE_LIST, 2, {"cpu_f", "ram"}},
	                                   .ticket_key_number = 6,
	                                   .ticket_keys = {"the even key", "the odd key"},
	                                   .offer_ttl_ms = OFFER_TTL_MS,
	                                   .offer_budget = true,
	                                   .waiting_ttl_ms = WAITING_TTL_MS};
	stage->now = 1000000;
	stage->source = address_of(1);
	stage->pad_to = WIRE_PAYLOAD_MAX;
	stage->values[0] = 9;
	stage->values[1] = 8;
	assert_non_null(stage->shm);
	stage->shm->sample_threshold = 0;
	for (unsigned worker = 0; worker < STAGE_WORKERS; worker++)
		stage->answerers[worker] = answerer_create(stage->shm, worker, 1);
	publish(stage);
	return 0;
}

int stage_teardown(void **state)
{
	struct stage *stage = *state;

	for (unsigned worker = 0; worker < STAGE_WORKERS; worker++)
		answerer_destroy(stage->answerers[worker]);
	for (uint32_t job = 1; job <= stage->job_count; job++)
		region_free(stage->shm->region, ARENA_PLANS, stage->listings[job]);
	shm_destroy(stage->shm);
	free(stage);
	return 0;
}

void publish(struct stage *stage)
{
	struct plan *plan =
		plan_create(stage->shm->region, &stage->rules, stage->boxes, stage->term_count);

	for (uint32_t term = 0; term < stage->term_count; term++) {
		plan->terms[term] = (struct plan_term){stage->terms[term], term, term + 1};
		stage->terms[term]->general_term = term;
	}
	plan_set_terms(plan->open, 0, stage->term_count, true);
	plan_set_terms(plan->funded, 0, stage->term_count, true);
	plan->wanted_delay_ms = WANTED_MS;
	plan->idle_delay_ms = IDLE_MS;
	assert_true(shm_publish_plan(stage->shm, plan));
	region_flush(stage->shm->region);
	stage->plan = plan;
}

static struct box *add_term(struct stage *stage, uint32_t job, double min_ram)
{
	struct box *box = &stage->boxes[stage->term_count];

	for (size_t i = 0; i < DEVICE_VALUES; i++) {
		box->low[i] = -INFINITY;
		box->high[i] = INFINITY;
	}
	if (min_ram > 0)
		box->low[1] = min_ram;
	stage->terms[stage->term_count++] = stage->listings[job];
	return box;
}

void add_entry(struct stage *stage, uint32_t job, double min_ram)
{
	add_term(stage, job, min_ram);
	publish(stage);
}

static void list_job(struct stage *stage, struct job_setup setup)
{
	const char *payload = setup.payload != NULL ? setup.payload : "";
	size_t size =
		sizeof(struct listing) + setup.constraint.size + sizeof(ENDPOINT) + strlen(payload);
	struct listing *listing = region_alloc(stage->shm->region, ARENA_PLANS, size, 64);

	listing->job = ++stage->job_count;
	listing->round = 1;
	listing->constraint_size = setup.constraint.size;
	listing->endpoint_size = strlen(ENDPOINT);
	listing->payload_size = strlen(payload);
	listing->heartbeat_ms = setup.heartbeat_ms;
	listing->gang_size = setup.gang_size > 0 ? setup.gang_size : 1;
	listing->budget = setup.budget > 0 ? setup.budget : 1000000;
	memset(listing->key, (int)listing->job, sizeof(listing->key));
	if (setup.constraint.size > 0)
		memcpy(listing->text, setup.constraint.data, setup.constraint.size);
	stpcpy(stpcpy((char *)listing->text + setup.constraint.size, ENDPOINT), payload);
	stage->listings[listing->job] = listing;
	add_term(stage, listing->job, setup.min_ram)->runtimes = setup.runtimes;
}

void add_jobs(struct stage *stage, size_t count, struct job_setup setup)
{
	for (size_t i = 0; i < count; i++)
		list_job(stage, setup);
	publish(stage);
}

uint32_t add_job(struct stage *stage, struct job_setup setup)
{
	add_jobs(stage, 1, setup);
	return stage->job_count;
}

void go_offline(struct stage *stage, size_t capacity)
{
	stage->rules.room = waiting_room_create(capacity, STAGE_WORKERS, 2, stage->shm->hash_seed);
	publish(stage);
}

void add_fleet_key(struct stage *stage, uint8_t number)
{
	fleet_key_expand(&stage->fleet_key, number, (uint8_t[FLEET_SECRET_SIZE]){number});
	stage->rules.fleet_keys.keys[stage->rules.fleet_keys.count++] = stage->fleet_key;
	publish(stage);
}

struct device_id id_of(uint32_t device)
{
	return (struct device_id){{[12] = device >> 24, device >> 16, device >> 8, device}};
}

struct device_address address_of(uint8_t host)
{
	return (struct device_address){{[10] = 0xff, 0xff, 192, 0, 2, host}};
}

struct device_entry *entry_of(const struct stage *stage, uint32_t device)
{
	struct device_id id = id_of(device);

	return device_table_find(stage->shm->devices, &id, device_hash(stage->shm->hash_seed, &id));
}

struct device_lease lease_in(const struct stage *stage, uint32_t job, uint64_t serial,
                             enum lease_state state)
{
	return (struct device_lease){.token = {serial, ~serial},
	                             .job = job,
	                             .round = 1,
	                             .attempt = 1,
	                             .state = state,
	                             .until = state == LEASE_RUNNING ? stage->now + 600000 : 0,
	                             .listing =
	                                     state < LEASE_REPORTED ? stage->listings[job] : NULL};
}

struct device_lease tombstone_in(uint32_t job, uint64_t serial, enum gone_reason reason)
{
	struct device_lease tombstone = lease_in(NULL, job, serial, LEASE_ENDED);

	tombstone.reason = reason;
	return tombstone;
}

void put_lease(struct stage *stage, uint32_t device, struct device_lease lease)
{
	const struct device_entry *old = entry_of(stage, device);
	uint32_t old_count = old != NULL ? old->lease_count : 0;
	uint32_t replaced = old != NULL && old->leases[0].token.serial == lease.token.serial;
	struct device_entry *entry =
		device_entry_create(stage->shm->devices, 1 + old_count - replaced);

	entry->id = id_of(device);
	entry->address = stage->source;
	entry->leases[0] = lease;
	for (uint32_t i = replaced; i < old_count; i++)
		entry->leases[1 + i - replaced] = old->leases[i];
	device_table_put(stage->shm->devices, entry,
	                 device_hash(stage->shm->hash_seed, &entry->id));
}

struct wire_request checkin_request(const struct stage *stage, uint32_t device)
{
	return (struct wire_request){
		.header = {.type = WIRE_CHECKIN, .serial = 1000 + device, .device = id_of(device)},
		.profile = {.attribute_list = STAGE_LIST,
	                    .value_count = 2,
	                    .values = stage->values},
		.checkin = {.stay_ms = STAY_UNLIMITED},
	};
}

struct wire_request lease_request(enum wire_type type, uint32_t device, struct lease_token lease)
{
	return (struct wire_request){
		.header = {.type = type, .serial = 2000 + device, .device = id_of(device)},
		.lease = lease,
	};
}

struct kept_offer keep_offer(const struct wire_reply *reply, size_t index)
{
	struct wire_bytes entries = reply->entries;
	struct wire_entry entry;
	struct kept_offer kept;

	assert_int_equal(reply->header.type, WIRE_OFFER);
	for (size_t i = 0; i <= index; i++)
		assert_true(wire_entry_next(&entries, &entry));
	kept = (struct kept_offer){
		entry.job, entry.round, {0}, entry.ticket.size, entry.constraint.size};
	memcpy(kept.ticket, entry.ticket.data, entry.ticket.size);
	return kept;
}

struct wire_request accept_request(const struct stage *stage, uint32_t device,
                                   const struct kept_offer *offer)
{
	struct wire_request request = checkin_request(stage, device);

	request.header.type = WIRE_ACCEPT;
	request.accept =
		(struct wire_accept){offer->job, offer->round, {offer->ticket, offer->ticket_size}};
	return request;
}

static struct device_key key_of_datagram(const struct stage *stage)
{
	struct device_key key = {0};

	if (stage->fleet_key.number != 0)
		device_key_derive(&key, &stage->fleet_key,
		                  &wire_header_of(stage->datagram)->device);
	return key;
}

size_t write_request(struct stage *stage, struct wire_request *request)
{
	if (stage->fleet_key.number == 0)
		return wire_request_write(request, stage->pad_to, stage->datagram);
	request->header.serial += stage->serials_used++;
	if (request->header.clock == 0)
		request->header.clock = stage->now / 1000 + stage->rules.clock_epoch;

	size_t size = wire_request_write(request, stage->pad_to, stage->datagram);
	struct device_key key = key_of_datagram(stage);

	return wire_sign(stage->datagram, size, &key);
}

static int read_reply(struct stage *stage, size_t size)
{
	stage->reply_size = size;
	if (size == 0)
		return 0;

	struct device_key key = key_of_datagram(stage);

	assert_int_equal(wire_reply_open(stage->datagram, size, &key, stage->opened, &stage->reply),
	                 WIRE_VALID);
	assert_int_equal(stage->reply.header.clock, stage->now / 1000 + stage->rules.clock_epoch);
	return stage->reply.header.type;
}

int send_datagram(struct stage *stage, size_t size)
{
	struct datagram datagram = {stage->datagram, size, stage->source};

	stage->request_size = size;
	answer_requests(stage->answerers[stage->worker], &datagram, 1, &numbered_paths, stage->now);
	return read_reply(stage, datagram.size);
}

int send_request(struct stage *stage, struct wire_request request)
{
	int type = send_datagram(stage, write_request(stage, &request));

	if (type != 0) {
		assert_int_equal(stage->reply.header.serial, request.header.serial);
		assert_true(device_id_equal(&stage->reply.header.device, &request.header.device));
	}
	return type;
}

int check_in(struct stage *stage, uint32_t device)
{
	return send_request(stage, checkin_request(stage, device));
}

int decide(struct stage *stage, const struct event *event, struct answer answer)
{
	answer.origin = event->origin;
	assert_int_equal(ring_put(stage->shm->channels[stage->worker].answers, &answer, 1), 1);
	return read_reply(stage, answer_next_decided(stage->answerers[stage->worker],
	                                             stage->datagram, &stage->path, stage->now));
}

uint32_t job_offered(struct stage *stage, uint32_t device)
{
	return check_in(stage, device) == WIRE_WAIT ? 0 : keep_offer(&stage->reply, 0).job;
}

struct kept_offer get_offer(struct stage *stage, uint32_t device)
{
	check_in(stage, device);
	return keep_offer(&stage->reply, 0);
}

size_t events_queued(const struct stage *stage)
{
	return ring_count(stage->shm->channels[stage->worker].events);
}

struct event only_event(struct stage *stage)
{
	struct event event;

	assert_int_equal(events_queued(stage), 1);
	ring_take(stage->shm->channels[stage->worker].events, &event, 1);
	return event;
}

void assert_gone(struct stage *stage, struct wire_request request, enum gone_reason reason)
{
	assert_int_equal(send_request(stage, request), WIRE_GONE);
	assert_int_equal(stage->reply.gone.reason, reason);
	assert_int_equal(events_queued(stage), 0);
}
