#include "tests/dataplane/answer/fixture.h"

#include <stdlib.h>

#define ENDPOINT "trainer.example:8443"

static void save_number(void *context, size_t index, struct return_path *path)
{
	(void)context;
	*path = (struct return_path){{index + 1}};
}

const struct path_source numbered_paths = {.save = save_number};

int fixture_setup(void **state)
{
	struct shm_options options = {
		.workers = FIXTURE_WORKERS, .hash_seed = 7, .single_threaded = true};
	struct fixture *fixture = calloc(1, sizeof(*fixture));

	*state = fixture;
	fixture->shm = shm_create(&options);
	fixture->rules =
		(struct plan_rules){.attributes = NUMBERS_LIST(FIXTURE_LIST, 2, "cpu_f", "ram"),
	                            .ticket_key_number = 6,
	                            .ticket_keys = {"the even key", "the odd key"},
	                            .offer_ttl_ms = OFFER_TTL_MS,
	                            .offer_budget = true,
	                            .waiting_ttl_ms = WAITING_TTL_MS};
	fixture->now = 1000000;
	fixture->source = address_of(1);
	fixture->pad_to = WIRE_PAYLOAD_MAX;
	fixture->values[0] = 9;
	fixture->values[1] = 8;
	assert_non_null(fixture->shm);
	fixture->shm->sample_threshold = 0;
	for (unsigned worker = 0; worker < FIXTURE_WORKERS; worker++)
		fixture->answerers[worker] = answerer_create(fixture->shm, worker, 1);
	publish(fixture);
	return 0;
}

int fixture_teardown(void **state)
{
	struct fixture *fixture = *state;

	for (unsigned worker = 0; worker < FIXTURE_WORKERS; worker++)
		answerer_destroy(fixture->answerers[worker]);
	for (uint32_t job = 1; job <= fixture->job_count; job++)
		region_free(fixture->shm->region, ARENA_PLANS, fixture->listings[job]);
	shm_destroy(fixture->shm);
	for (struct placed_lease *next; fixture->leases != NULL; fixture->leases = next) {
		next = fixture->leases->next;
		free(fixture->leases);
	}
	free(fixture);
	return 0;
}

void publish(struct fixture *fixture)
{
	struct plan *plan = plan_create(fixture->shm->region, &fixture->rules, fixture->boxes,
	                                fixture->box_count, NULL);

	for (uint32_t box = 0; box < fixture->box_count; box++) {
		plan->choice_of[box] = (struct plan_choice){fixture->choices[box], box, box + 1};
		fixture->choices[box]->general_box = box;
	}
	plan_set_boxes(plan->open, 0, fixture->box_count, true);
	plan_set_boxes(plan->funded, 0, fixture->box_count, true);
	plan->wanted_delay_ms = WANTED_MS;
	plan->idle_delay_ms = IDLE_MS;
	assert_true(shm_publish_plan(fixture->shm, plan));
	region_flush(fixture->shm->region);
	fixture->plan = plan;
}

static struct box *add_box(struct fixture *fixture, uint32_t job, double min_ram)
{
	struct box *box = &fixture->boxes[fixture->box_count];

	for (size_t i = 0; i < DEVICE_VALUES; i++) {
		box->low[i] = -INFINITY;
		box->high[i] = INFINITY;
	}
	if (min_ram > 0)
		box->low[1] = min_ram;
	fixture->choices[fixture->box_count++] = fixture->listings[job];
	return box;
}

void add_choice(struct fixture *fixture, uint32_t job, double min_ram)
{
	add_box(fixture, job, min_ram);
	publish(fixture);
}

static void list_job(struct fixture *fixture, struct job_setup setup)
{
	const char *payload = setup.payload != NULL ? setup.payload : "";
	size_t size =
		sizeof(struct listing) + setup.constraint.size + sizeof(ENDPOINT) + strlen(payload);
	struct listing *listing = region_alloc(fixture->shm->region, ARENA_PLANS, size, 64);

	listing->job = ++fixture->job_count;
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
	fixture->listings[listing->job] = listing;
	add_box(fixture, listing->job, setup.min_ram)->runtimes = setup.runtimes;
}

void add_jobs(struct fixture *fixture, size_t count, struct job_setup setup)
{
	for (size_t i = 0; i < count; i++)
		list_job(fixture, setup);
	publish(fixture);
}

uint32_t add_job(struct fixture *fixture, struct job_setup setup)
{
	add_jobs(fixture, 1, setup);
	return fixture->job_count;
}

void go_offline(struct fixture *fixture, size_t capacity)
{
	fixture->rules.room =
		waiting_room_create(capacity, FIXTURE_WORKERS, 2, false, fixture->shm->hash_seed);
	publish(fixture);
}

void add_fleet_key(struct fixture *fixture, uint8_t number)
{
	fleet_key_expand(&fixture->fleet_key, number, (uint8_t[FLEET_SECRET_SIZE]){number});
	fixture->rules.fleet_keys.keys[fixture->rules.fleet_keys.count++] = fixture->fleet_key;
	publish(fixture);
}

struct device_id id_of(uint32_t device)
{
	return (struct device_id){{[12] = device >> 24, device >> 16, device >> 8, device}};
}

struct device_address address_of(uint8_t host)
{
	return (struct device_address){{[10] = 0xff, 0xff, 192, 0, 2, host}};
}

struct device_lease *newest_of(const struct fixture *fixture, uint32_t device)
{
	struct device_id id = id_of(device);

	return entry_newest(shm_find_device(fixture->shm, &id));
}

struct lease_setup lease_in(const struct fixture *fixture, uint32_t job, uint64_t serial,
                            enum lease_state state)
{
	return (struct lease_setup){.token = {serial, ~serial},
	                            .job = job,
	                            .round = 1,
	                            .attempt = 1,
	                            .state = state,
	                            .until = state == LEASE_RUNNING ? fixture->now + 600000 : 0};
}

struct lease_setup tombstone_in(uint32_t job, uint64_t serial, enum gone_reason reason)
{
	struct lease_setup tombstone = lease_in(NULL, job, serial, LEASE_ENDED);

	tombstone.reason = reason;
	return tombstone;
}

void put_lease(struct fixture *fixture, uint32_t device, struct lease_setup lease)
{
	struct device_table *table = fixture->shm->devices;
	struct device_lease *newest = newest_of(fixture, device);
	const struct listing *listing = fixture->listings[lease.job];
	struct placed_lease *placed = malloc(sizeof(*placed));

	*placed = (struct placed_lease){
		.lease = {.device = id_of(device),
	                  .round = &placed->round,
	                  .token = lease.token,
	                  .address = fixture->source,
	                  .seat = lease.seat,
	                  .attempt = lease.attempt,
	                  .speed = lease.speed,
	                  .turn = lease.turn},
		.round = {.job = lease.job,
	                  .number = lease.round,
	                  .listing = listing,
	                  .briefings = &placed->briefing},
		.next = fixture->leases,
	};
	if (listing != NULL)
		placed->briefing.briefing = listing_briefing(listing);
	fixture->leases = placed;
	if (newest != NULL && newest->token.serial == lease.token.serial)
		device_table_remove(table, newest);
	assert_true(device_table_add(table, &placed->lease));
	device_table_show(table, &placed->lease,
	                  (struct lease_status){.until = lease.until,
	                                        .reason = lease.reason,
	                                        .state = lease.state,
	                                        .bars_round = lease.bars_round});
}

struct wire_request checkin_request(const struct fixture *fixture, uint32_t device)
{
	return (struct wire_request){
		.header = {.type = WIRE_CHECKIN, .serial = 1000 + device, .device = id_of(device)},
		.profile = {.attribute_list = FIXTURE_LIST,
	                    .value_count = 2,
	                    .values = fixture->values},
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
	struct wire_bytes items = reply->items;
	struct wire_offer_item item;
	struct kept_offer kept;

	assert_int_equal(reply->header.type, WIRE_OFFER);
	for (size_t i = 0; i <= index; i++)
		assert_true(wire_offer_item_next(&items, &item));
	kept = (struct kept_offer){
		item.job, item.round, {0}, item.ticket.size, item.constraint.size};
	memcpy(kept.ticket, item.ticket.data, item.ticket.size);
	return kept;
}

struct wire_request accept_request(const struct fixture *fixture, uint32_t device,
                                   const struct kept_offer *offer)
{
	struct wire_request request = checkin_request(fixture, device);

	request.header.type = WIRE_ACCEPT;
	request.accept =
		(struct wire_accept){offer->job, offer->round, {offer->ticket, offer->ticket_size}};
	return request;
}

static struct device_key key_of_datagram(const struct fixture *fixture)
{
	struct device_key key = {0};

	if (fixture->fleet_key.number != 0)
		device_key_derive(&key, &fixture->fleet_key,
		                  &wire_header_of(fixture->datagram)->device);
	return key;
}

size_t write_request(struct fixture *fixture, struct wire_request *request)
{
	if (fixture->fleet_key.number == 0)
		return wire_request_write(request, fixture->pad_to, fixture->datagram);
	request->header.serial += fixture->serials_used++;
	if (request->header.clock == 0)
		request->header.clock = fixture->now / 1000 + fixture->rules.clock_epoch;

	size_t size = wire_request_write(request, fixture->pad_to, fixture->datagram);
	struct device_key key = key_of_datagram(fixture);

	return wire_seal_request(fixture->datagram, size, &key, fixture->encrypts);
}

static int read_reply(struct fixture *fixture, size_t size)
{
	fixture->reply_size = size;
	if (size == 0)
		return 0;

	struct device_key key = key_of_datagram(fixture);

	assert_int_equal(
		wire_reply_open(fixture->datagram, size, &key, fixture->opened, &fixture->reply),
		WIRE_VALID);
	assert_int_equal(fixture->reply.header.clock,
	                 fixture->now / 1000 + fixture->rules.clock_epoch);
	if (fixture->encrypts && fixture->reply.header.key != 0)
		assert_int_equal(fixture->reply.header.flags, WIRE_FLAG_ENCRYPTED);
	return fixture->reply.header.type;
}

int send_datagram(struct fixture *fixture, size_t size)
{
	struct datagram datagram = {fixture->datagram, size, fixture->source};

	fixture->request_size = size;
	answer_requests(fixture->answerers[fixture->worker], &datagram, 1, &numbered_paths,
	                fixture->now);
	return read_reply(fixture, datagram.size);
}

int send_request(struct fixture *fixture, struct wire_request request)
{
	int type = send_datagram(fixture, write_request(fixture, &request));

	if (type != 0) {
		assert_int_equal(fixture->reply.header.serial, request.header.serial);
		assert_true(device_id_equal(&fixture->reply.header.device, &request.header.device));
	}
	return type;
}

int check_in(struct fixture *fixture, uint32_t device)
{
	return send_request(fixture, checkin_request(fixture, device));
}

int decide(struct fixture *fixture, const struct event *event, struct answer answer)
{
	answer.origin = event->origin;
	assert_int_equal(ring_put(fixture->shm->channels[fixture->worker].answers, &answer, 1), 1);
	return read_reply(fixture,
	                  answer_next_decided(fixture->answerers[fixture->worker],
	                                      fixture->datagram, &fixture->path, fixture->now));
}

uint32_t job_offered(struct fixture *fixture, uint32_t device)
{
	return check_in(fixture, device) == WIRE_WAIT ? 0 : keep_offer(&fixture->reply, 0).job;
}

struct kept_offer get_offer(struct fixture *fixture, uint32_t device)
{
	check_in(fixture, device);
	return keep_offer(&fixture->reply, 0);
}

size_t events_queued(const struct fixture *fixture)
{
	return ring_count(fixture->shm->channels[fixture->worker].events);
}

struct event only_event(struct fixture *fixture)
{
	struct event event;

	assert_int_equal(events_queued(fixture), 1);
	ring_take(fixture->shm->channels[fixture->worker].events, &event, 1);
	return event;
}

void assert_gone(struct fixture *fixture, struct wire_request request, enum gone_reason reason)
{
	assert_int_equal(send_request(fixture, request), WIRE_GONE);
	assert_int_equal(fixture->reply.gone.reason, reason);
	assert_int_equal(events_queued(fixture), 0);
}
