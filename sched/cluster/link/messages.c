/* The fields of each message, in the order in which they travel. */
#include "sched/cluster/link/messages.h"

#include <sodium.h>

#include "sched/spec/attributes.h"
#include "sched/spec/set_tests.h"
#include "shm/base/device_hash.h"
#include "shm/types/constraint_code.h"

/* Of the service clock. Both ends add timeouts to it. */
#define CODE_TIME(codec, variable) CODE_UP_TO(codec, variable, LEASE_TIME_MAX)

struct codec start_message(GByteArray *frame, enum message_kind kind)
{
	struct codec codec = codec_writer(frame);

	code_kind(&codec, kind);
	return codec;
}

/* Values and bounds are sorted and searched, and NaN has no place in an order. */
static double code_value(struct codec *codec, double value)
{
	value = code_real(codec, value);
	if (!isnan(value))
		return value;
	codec_fail(codec);
	return 0;
}

/*
 * Codes a mask of the values that are not `usual`, and then those values alone. The mask has one
 * more bit, `has_more`, which is returned. It announces what version 1 of the link lacks.
 */
static bool code_values(struct codec *codec, double values[DEVICE_VALUES], double usual,
                        bool has_more)
{
	uint32_t given = (uint32_t)has_more << DEVICE_VALUES;

	for (int i = 0; i < DEVICE_VALUES; i++)
		given |= (uint32_t)(values[i] != usual) << i;
	CODE(codec, given);
	for (int i = 0; i < DEVICE_VALUES; i++)
		values[i] = (given >> i & 1) != 0 ? code_value(codec, values[i]) : usual;
	return (given >> DEVICE_VALUES & 1) != 0;
}

static void code_profile(struct codec *codec, struct device_profile *profile)
{
	bool has_tags = code_values(codec, profile->values, VALUE_MISSING, profile->tag_count > 0);

	CODE(codec, profile->runtimes);
	profile->tag_count = has_tags ? code_number(codec, profile->tag_count, DEVICE_TAGS_MAX) : 0;
	for (size_t i = 0; i < profile->tag_count; i++)
		profile->tags[i] = code_value(codec, profile->tags[i]);
}

static void code_token(struct codec *codec, struct lease_token *token)
{
	CODE(codec, token->serial);
	CODE(codec, token->secret);
}

/* Version 2 sets this bit in the count of attributes, if each name is followed by a type. */
#define TYPED_BIT 0x40U

static void code_attributes(struct codec *codec, struct attribute_list *list)
{
	uint32_t count = list->count | (attribute_list_is_typed(list) ? TYPED_BIT : 0);

	CODE(codec, list->id);
	CODE(codec, count);
	if ((count & ~TYPED_BIT) > DEVICE_ATTRIBUTES_MAX)
		codec_fail(codec);
	list->count = codec->failed ? 0 : count & ~TYPED_BIT;
	for (uint32_t i = 0; i < list->count; i++) {
		code_bytes(codec, list->names[i], ATTRIBUTE_NAME_MAX);
		if (!attribute_name_check(list->names[i], NULL))
			codec_fail(codec);
		if ((count & TYPED_BIT) != 0)
			CODE_UP_TO(codec, list->types[i], ATTRIBUTE_TAGS);
	}
	attribute_list_seal(list);
}

static void code_fleet_keys(struct codec *codec, struct fleet_keys *keys)
{
	CODE_UP_TO(codec, keys->count, FLEET_KEYS_MAX);
	for (struct fleet_key *key = keys->keys; key < keys->keys + keys->count; key++) {
		CODE(codec, key->number);
		CODE_BYTES(codec, key->mac_root);
		CODE_BYTES(codec, key->cipher_root);
	}
}

/* Version 1 has only the lowest bit, and a plan has no other until the cluster is past that. */
static void code_switches(struct codec *codec, struct plan_rules *rules)
{
	uint64_t bits = code_number(codec,
	                            rules->offer_budget | rules->requires_encryption << 1 |
	                                    rules->has_stand_ins << 2,
	                            7);

	rules->offer_budget = (bits & 1) != 0;
	rules->requires_encryption = (bits & 2) != 0;
	rules->has_stand_ins = (bits & 4) != 0;
}

void write_key_token(GByteArray *frame, struct link *link, const uint8_t key[LINK_KEY_SIZE],
                     int64_t patience_ms)
{
	uint8_t token[LINK_TOKEN_SIZE];

	if (link_has_key(link, key))
		return;
	link_change_key(link, key, patience_ms, token);
	CODE_BYTES(NEW_MESSAGE(frame, MESSAGE_KEY_TOKEN), token);
}

void read_key_token(struct codec *codec, struct link *link)
{
	uint8_t token[LINK_TOKEN_SIZE] = {0};

	CODE_BYTES(codec, token);
	link_take_token(link, token);
}

void code_hello(struct codec *codec, struct hello *hello)
{
	CODE(codec, hello->version);
	hello->node = code_span(codec, hello->node);
	CODE_TIME(codec, hello->clock);
}

void code_plan_head(struct codec *codec, struct plan_head *head)
{
	struct plan_rules *rules = &head->rules;

	code_attributes(codec, &rules->attributes);
	CODE_UP_TO(codec, rules->runtime_count, PLAN_RUNTIMES_MAX);
	for (uint32_t i = 0; i < rules->runtime_count; i++)
		CODE(codec, rules->runtimes[i]);
	CODE(codec, rules->ticket_key_number);
	CODE_BYTES(codec, rules->ticket_keys);
	code_fleet_keys(codec, &rules->fleet_keys);
	CODE(codec, rules->clock_epoch);
	CODE(codec, rules->offer_ttl_ms);
	code_switches(codec, rules);
	CODE(codec, rules->waiting_ttl_ms);
	CODE(codec, head->room_capacity);
	CODE(codec, head->settings_digest);
	CODE(codec, head->choice_count);
}

static void drop_set(void *set)
{
	hash_set_unref(set);
}

struct plan_sets plan_sets_create(void)
{
	return (struct plan_sets){g_hash_table_new(NULL, NULL),
	                          g_ptr_array_new_with_free_func(drop_set), set_tests_array()};
}

void plan_sets_free(struct plan_sets *sets)
{
	g_hash_table_unref(sets->numbers);
	g_ptr_array_unref(sets->read);
	g_ptr_array_unref(sets->tests);
}

/* A set is its number, from 1, if the message has had it before. Otherwise it is 0, and its hashes.
 */
static void write_set(struct codec *codec, const struct hash_set *set, struct plan_sets *sets)
{
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(sets->numbers, set));

	if (code_number(codec, number, UINT32_MAX) != 0)
		return;
	g_hash_table_insert(sets->numbers, (void *)set,
	                    GUINT_TO_POINTER(g_hash_table_size(sets->numbers) + 1));
	code_span(codec, (struct span){(const uint8_t *)set->hashes, set->count * sizeof(double)});
}

static const struct hash_set *read_set(struct codec *codec, struct plan_sets *sets)
{
	static_assert(G_BYTE_ORDER == G_LITTLE_ENDIAN, "hashes travel as they lie in memory");

	guint number = code_number(codec, 0, sets->read->len);

	if (number != 0)
		return sets->read->pdata[number - 1];

	struct span hashes = code_span(codec, (struct span){0});

	if (hashes.bytes == NULL || hashes.size == 0 || hashes.size % sizeof(double) != 0) {
		codec_fail(codec);
		return NULL;
	}

	struct hash_set *set = hash_set_create(hashes.size / sizeof(double));

	memcpy(set->hashes, hashes.bytes, hashes.size);
	g_ptr_array_add(sets->read, set);
	return set;
}

static const struct set_tests *code_tests(struct codec *codec, const struct set_tests *tests,
                                          struct plan_sets *sets)
{
	struct set_test each[SET_TESTS_MAX] = {0};
	size_t count = code_number(codec, tests != NULL ? tests->count : 0, SET_TESTS_MAX);

	for (size_t i = 0; i < count; i++) {
		if (tests != NULL) {
			each[i] = tests->each[i];
			write_set(codec, each[i].set, sets);
		} else {
			each[i].set = read_set(codec, sets);
		}
		CODE_UP_TO(codec, each[i].attribute, DEVICE_ATTRIBUTES_MAX - 1);
		CODE(codec, each[i].is_tags);
		CODE(codec, each[i].is_negated);
	}
	if (tests != NULL || codec->failed)
		return tests;
	tests = set_tests_create(each, count);
	g_ptr_array_add(sets->tests, (void *)tests);
	return tests;
}

void code_box(struct codec *codec, struct box *box, struct plan_sets *sets)
{
	bool has_tests = code_values(codec, box->low, -INFINITY, box->tests != NULL);

	if (code_values(codec, box->high, INFINITY, !draw_range_is_whole(&box->draws))) {
		CODE(codec, box->draws.multiplier);
		CODE(codec, box->draws.below);
		CODE(codec, box->draws.above);
	}
	CODE(codec, box->runtimes);
	if (has_tests)
		box->tests = code_tests(codec, box->tests, sets);
}

void code_budget_share(struct codec *codec, struct budget_share *share)
{
	CODE(codec, share->job);
	CODE(codec, share->round);
	CODE(codec, share->open);
	CODE(codec, share->offers);
	CODE(codec, share->offers_made);
	CODE(codec, share->nominees);
}

void code_offer_count(struct codec *codec, struct offer_count *count)
{
	CODE(codec, count->job);
	CODE(codec, count->offers);
	CODE(codec, count->total);
}

void code_leader_status(struct codec *codec, struct leader_status *status)
{
	CODE_TIME(codec, status->clock);
	CODE(codec, status->unused_serial);
	CODE(codec, status->sample_threshold);
	CODE(codec, status->wanted_delay_ms);
	CODE(codec, status->idle_delay_ms);
}

void code_heartbeat(struct codec *codec, struct heartbeat *heartbeat)
{
	CODE_BYTES(codec, heartbeat->device);
	CODE(codec, heartbeat->serial);
	CODE_TIME(codec, heartbeat->heard);
}

void code_api_message(struct codec *codec, struct api_message *message)
{
	CODE(codec, message->number);
	message->document = code_span(codec, message->document);
}

void code_node_status(struct codec *codec, struct node_status *status)
{
	CODE(codec, status->is_serving);
	CODE(codec, status->settings_digest);
	CODE(codec, status->checkins);
	CODE(codec, status->waiting);
	CODE_TIME(codec, status->clock);
}

void code_nominee(struct codec *codec, struct nominee *nominee, uint32_t *attribute_list)
{
	CODE_BYTES(codec, nominee->device.id);
	CODE_BYTES(codec, nominee->device.address);
	CODE_TIME(codec, nominee->device.seen);
	CODE_TIME(codec, nominee->device.expires);
	code_profile(codec, &nominee->device.profile);
	CODE_REAL(codec, nominee->position);

	/* Version 1 has no appointment, and so nothing above the list's 32 bits. */
	struct appointment *appointment = &nominee->device.appointment;
	uint64_t bits = code_number(codec,
	                            *attribute_list | (uint64_t)appointment->punctuality << 32 |
	                                    (uint64_t)appointment->delay_ms << 34,
	                            UINT64_MAX);

	*attribute_list = (uint32_t)bits;
	*appointment = (struct appointment){bits >> 32 & 3, bits >> 34};
}

size_t code_listing_head(struct codec *codec, struct listing *listing)
{
	CODE(codec, listing->job);
	CODE_UP_TO(codec, listing->constraint_size, CONSTRAINT_CODE_MAX);
	CODE_UP_TO(codec, listing->endpoint_size, JOB_ENDPOINT_MAX);
	CODE_UP_TO(codec, listing->payload_size, JOB_PAYLOAD_MAX);
	CODE(codec, listing->heartbeat_ms);
	CODE(codec, listing->gang_size);
	CODE_BYTES(codec, listing->key);
	return (size_t)listing->constraint_size + listing->endpoint_size + listing->payload_size;
}

void code_series_limits(struct codec *codec, struct series_limits *limits)
{
	CODE(codec, limits->series);
	CODE(codec, limits->max_participation);
	CODE(codec, limits->min_separation);
	CODE_UP_TO(codec, limits->excluded_count, EXCLUDED_SERIES_MAX);
	for (uint32_t i = 0; i < limits->excluded_count; i++)
		CODE(codec, limits->excluded[i]);
}

void code_device_head(struct codec *codec, struct device_head *head)
{
	CODE_BYTES(codec, head->id);
	CODE(codec, head->lease_count);
	if (head->lease_count == 0)
		return;
	CODE_BYTES(codec, head->address);
	CODE(codec, head->is_revoked);
}

void code_entry_lease(struct codec *codec, struct sent_lease *lease)
{
	code_token(codec, &lease->token);
	CODE(codec, lease->job);
	CODE(codec, lease->round);
	CODE(codec, lease->seat);
	CODE(codec, lease->attempt);
	CODE(codec, lease->turn);
	CODE_UP_TO(codec, lease->state, LEASE_ENDED);
	CODE(codec, lease->reason);
	CODE(codec, lease->bars_round);
	CODE(codec, lease->until);
	if (lease->state == LEASE_REPORTED)
		CODE_REAL(codec, lease->speed);
}

static void code_text(struct codec *codec, const char **text, uint16_t *size, size_t most)
{
	struct span span = code_span(codec, (struct span){(const uint8_t *)*text, *size});

	if (span.size > most)
		codec_fail(codec);
	*text = (const char *)span.bytes;
	*size = codec->failed ? 0 : span.size;
}

void code_briefing(struct codec *codec, struct briefing *briefing)
{
	code_text(codec, &briefing->endpoint, &briefing->endpoint_size, JOB_ENDPOINT_MAX);
	code_text(codec, &briefing->payload, &briefing->payload_size, JOB_PAYLOAD_MAX);
	CODE(codec, briefing->heartbeat_ms);
}

void code_lease(struct codec *codec, struct sent_lease *lease)
{
	CODE_BYTES(codec, lease->device);
	CODE_BYTES(codec, lease->address);
	code_entry_lease(codec, lease);
	if (lease->state == LEASE_REPORTED)
		CODE_UP_TO(codec, lease->report, REPORT_DISCARDED);
	if (lease->state >= LEASE_REPORTED)
		CODE_UP_TO(codec, lease->loss, LOSS_RESTS_FROM_ALL);
	if (lease->state == LEASE_HELD || lease->state == LEASE_RUNNING)
		CODE_UP_TO(codec, lease->source, BRIEFING_OWN);
	if (lease->source == BRIEFING_OWN)
		code_briefing(codec, &lease->briefing);
}

void code_removed_lease(struct codec *codec, struct removed_lease *lease)
{
	CODE_BYTES(codec, lease->device);
	CODE(codec, lease->serial);
}

void code_revocation(struct codec *codec, struct sent_revocation *revocation)
{
	CODE_BYTES(codec, revocation->device);
	CODE(codec, revocation->is_revoked);
}

void code_closed_round(struct codec *codec, struct closed_round *round)
{
	CODE(codec, round->job);
	CODE(codec, round->number);
	CODE_TIME(codec, round->rests_until);
	CODE(codec, round->counts_pending);
}

/* The size of a result shares a number with `failed`, so a report without one is as in version 1.
 */
static void code_report(struct codec *codec, struct event *event)
{
	code_token(codec, &event->report.lease);

	uint64_t both = code_number(codec, 2 * event->report.result_size + event->report.failed,
	                            2 * REPORT_RESULT_MAX + 1);

	event->report.failed = both % 2 != 0;
	event->report.result_size = both / 2;
	CODE(codec, event->report.took_ms);
	CODE(codec, event->report.stay_ms);
	code_bytes(codec, event->report.result, event->report.result_size);
}

/* Version 1 has no stand-ins, and so nothing above the turn's 16 bits. */
static void code_turn(struct codec *codec, struct event *event)
{
	uint64_t bits = code_number(codec, event->accept.turn | event->accept.can_wait << 16,
	                            (1 << 17) - 1);

	event->accept.turn = (uint16_t)bits;
	event->accept.can_wait = bits >> 16;
}

void code_event(struct codec *codec, struct event *event)
{
	CODE_UP_TO(codec, event->kind, EVENT_DECLINE);
	CODE_BYTES(codec, event->device);
	CODE_BYTES(codec, event->address);
	switch (event->kind) {
	case EVENT_ACCEPT:
		CODE(codec, event->accept.job);
		CODE(codec, event->accept.round);
		code_turn(codec, event);
		CODE(codec, event->accept.offer_age_ms);
		CODE(codec, event->accept.attribute_list);
		code_profile(codec, &event->accept.profile);
		break;
	case EVENT_REPORT:
		code_report(codec, event);
		break;
	case EVENT_LEAVE:
		code_token(codec, &event->leave.lease);
		break;
	case EVENT_DECLINE:
		CODE(codec, event->decline.serial);
		CODE(codec, event->decline.unwilling);
		break;
	}
}

void code_answer(struct codec *codec, struct answer *answer)
{
	CODE_UP_TO(codec, answer->outcome, OUTCOME_BUSY);
	CODE_UP_TO(codec, answer->reason, UINT8_MAX);
	CODE(codec, answer->serial);
	if (answer->outcome == OUTCOME_OK)
		CODE_REAL(codec, answer->speed);
}

void code_sighting(struct codec *codec, struct sighting *sighting)
{
	CODE_BYTES(codec, sighting->id);
	CODE(codec, sighting->attribute_list);
	CODE_BYTES(codec, sighting->address);
	code_profile(codec, &sighting->profile);
}

void code_spot_check(struct codec *codec, struct sighting *check)
{
	CODE_BYTES(codec, check->id);
	CODE_BYTES(codec, check->address);
	CODE_TIME(codec, check->time);
	CODE(codec, check->stands_for);
	CODE(codec, check->told_ms);
	CODE(codec, check->is_offered);
	CODE(codec, check->job);
}

uint64_t settings_digest(const struct settings *settings)
{
	struct settings copy = *settings;
	g_autofree char *policies = json_dumps(copy.policies, JSON_SORT_KEYS);
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	struct codec codec = codec_writer(bytes);
	g_autoptr(GArray) numbers = settings_to_numbers(settings);
	uint64_t digest[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

	for (guint i = 0; i < numbers->len; i++)
		code_number(&codec, g_array_index(numbers, uint64_t, i), UINT64_MAX);
	code_fleet_keys(&codec, &copy.fleet_keys);
	code_bytes(&codec, policies, strlen(policies));
	crypto_generichash((uint8_t *)digest, sizeof(digest), bytes->data, bytes->len, NULL, 0);
	return GUINT64_FROM_LE(digest[0]);
}
