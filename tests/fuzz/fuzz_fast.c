/*
 * The answerer's fast path against its general path. Two servers in the same state get the same
 * bursts, and must give the same replies, events, sightings and counts, and keep the same devices
 * waiting. An input is `struct setup`, and then datagrams: each a byte of flags, a u16 size and its
 * bytes.
 */
#include <sys/prctl.h>

#include "dataplane/answer/answerer.h"
#include "dataplane/wire/codec.h"
#include "shm/base/device_hash.h"
#include "tests/dataplane/answer/fixture.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

enum server_flag {
	SIGNED = 1,
	OFFLINE = 2,
	BUDGETED = 4,
	SAMPLED = 8,
	RUNTIMES = 16,
	TYPED = 32,
	DRAWN = 64,
};

enum datagram_flag {
	UNSIGNED = 1,
	ENDS_BURST = 2,
	ENCRYPTED = 4,
};

#define JOBS 8
#define RUNTIME_CODE 0x01010101

/* Each of the last five has a bit for each job. */
struct setup {
	uint8_t flags;
	uint8_t attributes;
	uint8_t unopened; /* in the plan's sets, though its listing names a round */
	uint8_t unfunded;
	uint8_t closed; /* its listing names none, as just before the sets change */
	uint8_t constrained;
	uint8_t served; /* by the device whose id ends in the job's number */
};

/* The jobs bound the second attribute, so that stays a number. */
static void add_types(struct attribute_list *list)
{
	static const uint8_t types[] = {ATTRIBUTE_TEXT, ATTRIBUTE_NUMBER, ATTRIBUTE_TAGS,
	                                ATTRIBUTE_VERSION, ATTRIBUTE_NUMBER};

	list->number_count = 0;
	list->numbers_id = FIXTURE_LIST + 1;
	for (size_t i = 0; i < list->count; i++) {
		list->types[i] = types[i % sizeof(types)];
		list->number_count += list->types[i] == ATTRIBUTE_NUMBER;
	}
}

/* Some jobs need a text or a tag that is 1 or 2, and some need the lack of one. */
static void narrow_jobs(struct fixture *fixture, uint8_t flags)
{
	struct hash_set *set = malloc(sizeof(*set) + 2 * sizeof(double));
	struct set_tests *tests[JOBS];

	set->count = 2;
	set->hashes[0] = 1;
	set->hashes[1] = 2;
	for (unsigned i = 0; i < JOBS; i++) {
		tests[i] = malloc(sizeof(*tests[i]) + sizeof(struct set_test));
		tests[i]->count = 1;
		tests[i]->each[0] = (struct set_test){set, i % 2 * 2, i % 2 == 1, i % 4 >= 2};
		fixture->boxes[i].tests = flags & TYPED ? tests[i] : NULL;
		if (flags & DRAWN)
			fixture->boxes[i].draws =
				(struct draw_range){2 * i + 1, UINT64_MAX / 8, UINT64_MAX / 3};
	}
	publish(fixture);
	for (unsigned i = 0; i < JOBS; i++) {
		fixture->boxes[i].tests = NULL;
		free(tests[i]);
	}
	free(set);
}

static struct fixture *start(struct setup setup)
{
	static const uint8_t constraint[20];
	void *state;

	/* Clearing huge pages would take most of the time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	fixture_setup(&state);

	struct fixture *fixture = state;
	struct plan_rules *rules = &fixture->rules;

	rules->attributes.count = setup.attributes % (DEVICE_ATTRIBUTES_MAX + 1);
	rules->attributes.number_count = rules->attributes.count;
	if (setup.flags & TYPED)
		add_types(&rules->attributes);
	rules->offer_budget = setup.flags & BUDGETED;
	rules->runtime_count = setup.flags & RUNTIMES ? 1 : 0;
	rules->runtimes[0] = RUNTIME_CODE;
	if (setup.flags & SAMPLED)
		fixture->shm->sample_threshold = UINT64_MAX / 2;
	if (setup.flags & SIGNED)
		rules->fleet_keys = (struct fleet_keys){1, {sample_fleet_key()}};
	rules->has_stand_ins = setup.flags & OFFLINE && setup.flags & BUDGETED;
	if (setup.flags & OFFLINE)
		rules->room = waiting_room_create(16, FIXTURE_WORKERS, rules->attributes.count,
		                                  false, fixture->shm->hash_seed);
	for (unsigned i = 0; i < JOBS; i++) {
		size_t size = setup.constrained >> i & 1 ? sizeof(constraint) : 0;

		add_job(fixture, (struct job_setup){.min_ram = 2 * (JOBS - i),
		                                    .budget = 2,
		                                    .runtimes = i % 4 == 1,
		                                    .constraint = {constraint, size}});
	}
	if (setup.flags & (TYPED | DRAWN))
		narrow_jobs(fixture, setup.flags);
	for (unsigned i = 0; i < JOBS; i++) {
		struct lease_setup tombstone = tombstone_in(i + 1, i + 1, GONE_FAILED);

		plan_set_boxes(fixture->plan->open, i, i + 1, (setup.unopened >> i & 1) == 0);
		plan_set_boxes(fixture->plan->funded, i, i + 1,
		               ((setup.unopened | setup.unfunded) >> i & 1) == 0);
		fixture->listings[i + 1]->round = (setup.closed >> i & 1) == 0;
		tombstone.bars_round = true;
		if (setup.served >> i & 1)
			put_lease(fixture, i + 1, tombstone);
	}
	return fixture;
}

static struct sample_datagram make_request(struct setup setup, uint8_t flags,
                                           struct wire_bytes bytes)
{
	struct sample_datagram sent = {.size = bytes.size < WIRE_PAYLOAD_MAX ? bytes.size
	                                                                     : WIRE_PAYLOAD_MAX};

	put(sent.bytes, bytes.data, sent.size);
	if ((setup.flags & SIGNED) && !(flags & UNSIGNED))
		sample_seal_request(&sent, flags & ENCRYPTED);
	return sent;
}

static bool same_profile(const struct device_profile *a, const struct device_profile *b)
{
	return a->tag_count == b->tag_count && memcmp(a, b, profile_size(a)) == 0;
}

static void compare_sightings(struct fixture *const servers[2])
{
	/* A check-in may be sighted, and spot-checked both as a check-in and as an offer. */
	struct sighting seen[2][3 * BURST_MAX];
	size_t count = ring_take(servers[0]->shm->channels[0].sightings, seen[0], 3 * BURST_MAX);

	REQUIRE(ring_take(servers[1]->shm->channels[0].sightings, seen[1], 3 * BURST_MAX) == count);
	for (size_t i = 0; i < count; i++)
		REQUIRE(seen[0][i].hash == seen[1][i].hash &&
		        seen[0][i].stands_for == seen[1][i].stands_for &&
		        seen[0][i].told_ms == seen[1][i].told_ms &&
		        seen[0][i].job == seen[1][i].job &&
		        same_profile(&seen[0][i].profile, &seen[1][i].profile));
}

static void compare_repeats(struct fixture *const servers[2])
{
	struct answerer *answerers[2] = {servers[0]->answerers[0], servers[1]->answerers[0]};

	REQUIRE(recent_crowd(&answerers[0]->recent) == recent_crowd(&answerers[1]->recent));
	for (size_t i = 0; i < BURST_MAX; i++) {
		uint64_t hash = answerers[0]->exchanges[i].hash;

		REQUIRE(memcmp(recent_bucket(&answerers[0]->recent, hash),
		               recent_bucket(&answerers[1]->recent, hash),
		               sizeof(answerers[0]->recent.tags[0])) == 0);
	}
}

static void compare_waiting(struct fixture *const servers[2], const struct device_id *id)
{
	struct waiting_device found[2];
	bool waits[2];

	for (int i = 0; i < 2; i++)
		waits[i] =
			waiting_room_find(servers[i]->rules.room, id,
		                          device_hash(servers[i]->shm->hash_seed, id), &found[i]);
	REQUIRE(waits[0] == waits[1]);
	REQUIRE(!waits[0] ||
	        (found[0].seen == found[1].seen && found[0].expires == found[1].expires &&
	         found[0].appointment.punctuality == found[1].appointment.punctuality &&
	         found[0].appointment.delay_ms == found[1].appointment.delay_ms &&
	         memcmp(&found[0].address, &found[1].address, sizeof(found[0].address)) == 0 &&
	         same_profile(&found[0].profile, &found[1].profile)));
}

/* Each server has nonces of its own, so an encrypted reply is compared as what it carries. */
static void decrypt_reply(struct datagram *reply)
{
	const struct wire_header *header = wire_header_of(reply->payload);
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply opened = {0};

	if (reply->size == 0 || (header->flags & WIRE_FLAG_ENCRYPTED) == 0)
		return;

	struct device_key key = sample_key(&header->device);

	/* Not its verdict: these servers' attributes need have no names, so a RETRY may not read.
	 */
	wire_reply_open(reply->payload, reply->size, &key, plain, &opened);
	REQUIRE(opened.header.key == key.number);
	reply->size = wire_signed_size(plain);
	memcpy(reply->payload, plain, reply->size);
}

static void compare_burst(struct fixture *const servers[2], const struct sample_datagram *sent,
                          size_t count)
{
	struct datagram bursts[2][BURST_MAX];
	uint32_t holders[2];

	for (int path = 0; path < 2; path++) {
		struct fixture *server = servers[path];

		for (size_t i = 0; i < count; i++) {
			bursts[path][i] =
				(struct datagram){exact_copy(sent[i].bytes, WIRE_PAYLOAD_MAX),
			                          sent[i].size, address_of(i)};
			/* What an earlier datagram left in the buffer decides nothing. */
			memset(bursts[path][i].payload + sent[i].size, path ? 0x7f : 0,
			       WIRE_PAYLOAD_MAX - sent[i].size);
		}
		holders[path] = answer_requests(server->answerers[0], bursts[path], count,
		                                &numbered_paths, server->now += 100);
	}
	REQUIRE(holders[0] == holders[1] && events_queued(servers[0]) == events_queued(servers[1]));
	for (enum counter counter = 0; counter < COUNTER_KINDS; counter++)
		REQUIRE(shm_count(servers[0]->shm, counter) == shm_count(servers[1]->shm, counter));
	for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
		REQUIRE(shm_drops(servers[0]->shm, reason) == shm_drops(servers[1]->shm, reason));
	for (uint32_t job = 1; job <= JOBS; job++)
		REQUIRE(servers[0]->listings[job]->budget == servers[1]->listings[job]->budget);
	compare_sightings(servers);
	compare_repeats(servers);
	for (size_t i = 0; i < count; i++) {
		decrypt_reply(&bursts[0][i]);
		decrypt_reply(&bursts[1][i]);
		REQUIRE(bursts[0][i].size == bursts[1][i].size);
		REQUIRE(memcmp(bursts[0][i].payload, bursts[1][i].payload, bursts[0][i].size) == 0);
		if (servers[0]->rules.room != NULL)
			compare_waiting(servers, &wire_header_of(sent[i].bytes)->device);
		free(bursts[0][i].payload);
		free(bursts[1][i].payload);
	}
}

/* Starting two servers takes far longer than a burst, so each input also tries its first datagram
 * with one byte after another at the edges of its range. */
static void compare_neighbours(struct fixture *const servers[2], struct setup setup,
                               struct wire_bytes first)
{
	static const uint8_t edges[] = {0x00, 0x41, 0x7f, 0x80, 0xf0, 0xff};
	struct sample_datagram sent[sizeof(edges)];
	uint8_t changed[WIRE_PAYLOAD_MAX];

	for (size_t at = 0; first.size <= sizeof(changed) && at < first.size && at < 128; at++) {
		memcpy(changed, first.data, first.size);
		for (size_t i = 0; i < sizeof(edges); i++) {
			changed[at] = edges[i];
			sent[i] = make_request(setup, 0, (struct wire_bytes){changed, first.size});
		}
		compare_burst(servers, sent, sizeof(edges));
	}
}

void fuzz_try(const uint8_t *data, size_t size)
{
	struct wire_bytes rest = {data, size};
	struct sample_datagram sent[BURST_MAX];
	struct wire_bytes first = {0};
	struct wire_bytes bytes;
	struct setup setup;
	size_t count = 0;

	if (!take(&rest, &setup, sizeof(setup)))
		return;

	struct fixture *servers[2] = {start(setup), start(setup)};

	answerer_keep_to_general_path(servers[0]->answerers[0]);
	for (uint8_t flags; take(&rest, &flags, 1) && take_counted(&rest, &bytes, 2);) {
		first = first.data != NULL ? first : bytes;
		sent[count++] = make_request(setup, flags, bytes);
		if (count == BURST_MAX || (flags & ENDS_BURST)) {
			compare_burst(servers, sent, count);
			count = 0;
		}
	}
	compare_burst(servers, sent, count);
	compare_neighbours(servers, setup, first);
	for (int i = 0; i < 2; i++)
		fixture_teardown((void **)&servers[i]);
}

/* Devices with more and more `ram`, so that each job is the best of some. */
static void seed(struct setup setup)
{
	uint8_t input[sizeof(setup) + 12 * (3 + WIRE_PAYLOAD_MAX)];
	uint8_t *end = put(input, &setup, sizeof(setup));

	for (uint32_t device = 1; device <= 12; device++) {
		static const uint8_t tag_counts[] = {
			0, 1, 2, 4, 5, DEVICE_TAGS_MAX, DEVICE_TAGS_MAX + 1};
		bool is_typed = setup.flags & TYPED;
		size_t tags = is_typed ? tag_counts[device % sizeof(tag_counts)] : 0;
		double values[DEVICE_ATTRIBUTES_MAX + DEVICE_TAGS_MAX + 1] = {
			is_typed && device % 3 > 0 ? device % 5 : NAN, 1.5 * device, -0.0, 1};

		/* Only the last tag can match. */
		for (size_t i = 0; i < tags; i++)
			values[setup.attributes + i] = i == 1 ? NAN : (double)(tags - i + 1);

		const struct wire_request request = {
			.header = {.type = WIRE_CHECKIN,
		                   .flags = device != 8 ? WIRE_FLAG_TYPES : 0,
		                   .clock = 1000,
		                   .serial = device,
		                   .device = id_of(device)},
			.profile = {FIXTURE_LIST, (float)(device % 3), setup.attributes + tags,
		                    device % 2, values, &(uint32_t){RUNTIME_CODE}},
			.checkin = {.cursor = device == 11,
		                    .stay_ms = device == 10 ? 0 : STAY_UNLIMITED},
		};
		uint8_t datagram[WIRE_PAYLOAD_MAX];
		size_t size = wire_request_write(&request, device % 4 == 0 ? 128 : 0, datagram);
		uint8_t flags = (device == 9 ? ENDS_BURST : 0) | (device % 5 == 2 ? ENCRYPTED : 0);

		end = put_counted(put(end, &flags, 1), (struct wire_bytes){datagram, size}, 2);
	}
	fuzz_seed(input, end - input);
}

void fuzz_write_seeds(void)
{
	for (unsigned flags = 0; flags < 2 * RUNTIMES; flags++) {
		seed((struct setup){flags, flags % (DEVICE_ATTRIBUTES_MAX + 1), 0, 0, 0, 0, 0});
		seed((struct setup){flags, 4, 0x01, 0x84, 0x08, 0x10, 0x42});
	}
	for (unsigned attributes = 1; attributes <= DEVICE_ATTRIBUTES_MAX; attributes++) {
		uint8_t flags = TYPED | SAMPLED | (attributes * 5 & (2 * DRAWN - 1));

		seed((struct setup){flags, attributes, 0, 0, 0, 0, 0});
	}
	seed((struct setup){TYPED | DRAWN, 4, 0x01, 0x84, 0x08, 0x10, 0x42});
	seed((struct setup){DRAWN, 4, 0, 0x05, 0, 0x10, 0x42});
	seed((struct setup){0, 4, 0xff, 0, 0, 0, 0});
	seed((struct setup){0, 4, 0, 0xff, 0, 0, 0});
}
