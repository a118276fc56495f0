/*
 * The fast path, with AVX2. Each of its two stages takes the usual case, and hands any other to the
 * general path before it has changed anything. So a burst gets the same replies either way.
 *
 * Reading takes a valid CHECKIN for the present attribute list, without extensions; if the list has
 * types, the device must know them. Answering takes a check-in by a device that is not in the
 * table, unless it is to be offered a private constraint, or anything while it waits offline.
 */
#include "dataplane/answer/checkin.h"
#include "dataplane/wire/checkin.h"

#ifdef HAS_AVX2

#define VECTOR_VALUES 4
#define VECTORS_MAX (DEVICE_ATTRIBUTES_MAX / VECTOR_VALUES)

/* Where the flags are in header_word(). */
#define FLAGS_SHIFT 48

/* A CHECKIN, up to its values. */
struct WIRE_LAYOUT checkin_front {
	struct wire_header header;
	struct wire_checkin checkin;
	struct profile_head head;
};

/* The header's first eight bytes as one word, with no key and no flags. */
static inline uint64_t header_word(enum wire_type type, size_t body_size)
{
	return WIRE_MAGIC | WIRE_VERSION << 8 | (uint32_t)type << 16 | (uint64_t)body_size << 32;
}

/* The usual request of one burst. */
struct usual_checkin {
	/* All ones where a vector holds no value: past the list, and in the place of tags. */
	__m256d spare_lanes[VECTORS_MAX];
	size_t vectors;
	uint64_t header;
	size_t size; /* with no tags, runtimes or padding */
	uint32_t list;
	uint8_t value_count; /* with no tags */
	uint8_t tags_max;
	bool is_typed;
};

/* What a loop over check-ins has as constants, or in registers. */
struct form {
	size_t vectors;
	bool is_typed;
	uint32_t list;
	uint8_t value_count;
};

static AVX2_INLINE __m256d infinite_lanes(__m256d values)
{
	return _mm256_cmp_pd(_mm256_or_pd(values, _mm256_set1_pd(-0.0)),
	                     _mm256_set1_pd(VALUE_MISSING), _CMP_EQ_OQ);
}

/* Each NaN becomes missing: the maximum is its second operand wherever the first is a NaN. */
static AVX2_INLINE void store_values(double *values, size_t vector, __m256d read)
{
	_mm256_storeu_pd(&values[vector * VECTOR_VALUES],
	                 _mm256_max_pd(read, _mm256_set1_pd(VALUE_MISSING)));
}

static AVX2_INLINE __m256d sent_vector(const uint8_t *sent, size_t vector)
{
	return _mm256_loadu_pd((const double *)(sent + vector * sizeof(__m256d)));
}

/* False if a value is infinite. */
static AVX2_INLINE bool read_values(const struct usual_checkin *usual, size_t vectors,
                                    const uint8_t *sent, double *values)
{
	for (size_t i = 0; i < vectors; i++) {
		__m256d read = sent_vector(sent, i);

		/* All ones is a NaN. */
		if (i == vectors - 1)
			read = _mm256_or_pd(read, usual->spare_lanes[i]);

		__m256d infinite = infinite_lanes(read);

		if (!_mm256_testz_pd(infinite, infinite))
			return false;
		store_values(values, i, read);
	}
	return true;
}

/*
 * Even a value that means nothing must be finite, so spare lanes are cleared only after the check.
 * If the bytes that follow the tags look infinite, that only sends the request the general way.
 */
static AVX2_INLINE bool read_typed(const struct usual_checkin *usual, size_t vectors,
                                   const uint8_t *sent, size_t tags, struct device_profile *profile)
{
	const uint8_t *sent_tags = sent + usual->value_count * sizeof(double);
	__m256d read = sent_vector(sent_tags, 0);
	__m256d infinite = infinite_lanes(read);

	profile->tag_count = tags;
	store_values(profile->tags, 0, read);
	for (size_t i = 1; __builtin_expect(i * VECTOR_VALUES < tags, false); i++) {
		read = sent_vector(sent_tags, i);
		infinite = _mm256_or_pd(infinite, infinite_lanes(read));
		store_values(profile->tags, i, read);
	}
	for (size_t i = 0; i < vectors; i++) {
		read = sent_vector(sent, i);
		infinite = _mm256_or_pd(infinite, infinite_lanes(read));
		store_values(profile->values, i, _mm256_or_pd(read, usual->spare_lanes[i]));
	}
	return _mm256_testz_pd(infinite, infinite);
}

static AVX2_INLINE bool read_checkin(const struct usual_checkin *usual, struct form form,
                                     const struct datagram *datagram, struct exchange *exchange)
{
	const uint64_t checked_flags = WIRE_FLAGS_CRITICAL | (form.is_typed ? WIRE_FLAG_TYPES : 0);
	const uint64_t unchecked = (uint64_t)(uint16_t)~checked_flags << FLAGS_SHIFT;
	const struct checkin_front *front = (const void *)datagram->payload;
	const uint8_t *values = (const uint8_t *)(front + 1);
	struct device_profile *profile = &exchange->device.profile;
	size_t runtimes = front->head.runtime_count;
	size_t tags = form.is_typed ? (size_t)front->head.value_count - usual->value_count : 0;
	size_t more = runtimes * sizeof(uint32_t) + tags * sizeof(double);
	size_t size = datagram->size;
	uint64_t header;
	uint32_t speed_bits;

	memcpy(&header, front, sizeof(header));
	memcpy(&speed_bits, &front->head.speed, sizeof(speed_bits));
	/* A float's bits are below those of infinity only if it is finite and has no sign. */
	if ((header & ~unchecked) != usual->header + (more << 32) || runtimes > WIRE_RUNTIMES_MAX ||
	    size < usual->size + more || size > WIRE_PAYLOAD_MAX ||
	    front->head.attribute_list != form.list ||
	    (form.is_typed ? tags > usual->tags_max
	                   : front->head.value_count != form.value_count) ||
	    speed_bits >= 0x7f800000 ||
	    !(form.is_typed ? read_typed(usual, form.vectors, values, tags, profile)
	                    : read_values(usual, form.vectors, values, profile->values)))
		return false;
	profile->values[DEVICE_SPEED] = speed_bits != 0 ? front->head.speed : VALUE_MISSING;
	profile->runtimes = 0;
	exchange->checkin = front->checkin;
	return true;
}

/* Returns how many in a row were usual. It calls nothing, so all that it needs stays in registers.
 */
static AVX2_INLINE size_t read_run(const struct usual_checkin *restrict usual, struct form form,
                                   struct datagram *burst, size_t count, struct parsed next)
{
	struct datagram *datagram = burst;

	for (; datagram < burst + count && read_checkin(usual, form, datagram, next.exchange);
	     datagram++) {
		next.exchange->datagram = datagram;
		next.exchange->query = next.query;
		next.query++->profile = &next.exchange++->device.profile;
	}
	return datagram - burst;
}

/* Up to four attributes, the usual number, get a loop without an inner one. */
static AVX2_INLINE size_t read_either(const struct usual_checkin *restrict usual, bool is_typed,
                                      struct datagram *burst, size_t count, struct parsed next)
{
	struct form form = {usual->vectors, is_typed, usual->list, usual->value_count};

	if (form.vectors > 1)
		return read_run(usual, form, burst, count, next);
	form.vectors = 1;
	return read_run(usual, form, burst, count, next);
}

static AVX2 __attribute__((noinline)) size_t read_usual(const struct usual_checkin *restrict usual,
                                                        struct datagram *burst, size_t count,
                                                        struct parsed next)
{
	return usual->is_typed ? read_either(usual, true, burst, count, next)
	                       : read_either(usual, false, burst, count, next);
}

static void read_runtimes(const struct plan_rules *rules, struct exchange *exchanges, size_t count)
{
	for (struct exchange *exchange = exchanges; exchange < exchanges + count; exchange++) {
		const struct checkin_front *front = (const void *)exchange->datagram->payload;
		struct wire_profile sent = {.runtime_count = front->head.runtime_count,
		                            .runtimes = (const uint8_t *)(front + 1) +
		                                        front->head.value_count * sizeof(double)};

		exchange->device.profile.runtimes = runtime_bits(rules, &sent);
	}
}

static AVX2_INLINE void describe_usual(struct usual_checkin *usual,
                                       const struct attribute_list *list)
{
	usual->vectors = list->count > 0 ? (list->count - 1) / VECTOR_VALUES + 1 : 1;
	usual->size = sizeof(struct checkin_front) + list->count * sizeof(double);
	usual->header = header_word(WIRE_CHECKIN, usual->size - WIRE_HEADER_SIZE);
	usual->list = list->id;
	usual->value_count = list->count;
	usual->is_typed = attribute_list_is_typed(list);
	usual->tags_max = 0;
	debug_assert(usual->vectors <= VECTORS_MAX);
	for (size_t i = 0; i < usual->vectors; i++) {
		__m256i left = _mm256_set1_epi64x((long long)(list->count - i * VECTOR_VALUES));

		usual->spare_lanes[i] = (__m256d)(_mm256_setr_epi64x(1, 2, 3, 4) > left);
	}
	if (!usual->is_typed)
		return;
	usual->header |= (uint64_t)WIRE_FLAG_TYPES << FLAGS_SHIFT;
	for (size_t i = 0; i < usual->vectors; i++) {
		__m256i types =
			_mm256_cvtepu8_epi64(_mm_loadu_si32(&list->types[i * VECTOR_VALUES]));
		__m256d are_tags = (__m256d)(types == _mm256_set1_epi64x(ATTRIBUTE_TAGS));

		if (!_mm256_testc_pd(usual->spare_lanes[i], are_tags))
			usual->tags_max = DEVICE_TAGS_MAX;
		usual->spare_lanes[i] = _mm256_or_pd(usual->spare_lanes[i], are_tags);
	}
}

AVX2 struct parsed fast_read(struct answerer *answerer, size_t count)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	struct parsed next = {answerer->exchanges, answerer->queries};
	struct usual_checkin usual;

	static_assert(sizeof(struct checkin_front) >= WIRE_REQUEST_MIN, "so that needs no check");
	static_assert(DEVICE_TAGS_MAX % VECTOR_VALUES == 0, "tags are copied by whole vectors");
	describe_usual(&usual, &rules->attributes);
	for (size_t place = 0; place < count; place++) {
		size_t run = read_usual(&usual, &answerer->burst[place], count - place, next);

		if (rules->runtime_count > 0)
			read_runtimes(rules, next.exchange, run);
		next = (struct parsed){next.exchange + run, next.query + run};
		place += run;
		if (place < count)
			next = general_read(answerer, &answerer->burst[place], next);
	}
	return next;
}

AVX2 void fast_probe(struct answerer *answerer, size_t count)
{
	probe_table(answerer, count);
}

/* As recent_note(). */
AVX2 void fast_count_repeats(struct answerer *answerer, const struct exchange *end)
{
	struct recent *recent = &answerer->recent;
	uint64_t clock = recent->clock;

	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++) {
		if (exchange->query == NULL)
			continue;

		__m256i *bucket = (__m256i *)recent_bucket(recent, exchange->hash);
		__m256i tags = _mm256_load_si256(bucket);
		__m256i tag = _mm256_set1_epi16((short)recent_tag(clock, exchange->hash));
		/* The mask has two bits for each tag. */
		unsigned found = _mm256_movemask_epi8(_mm256_cmpeq_epi16(tags, tag)) & 0x55555555;

		exchange->repeats = __builtin_popcount(found);
		if (exchange->repeats >= RECENT_MAX)
			continue;

		/* Each half moves up by one tag, and takes in the last of the half below it. */
		__m256i below = _mm256_permute2x128_si256(tags, tag, 0x02);

		_mm256_store_si256(bucket, _mm256_alignr_epi8(tags, below, 14));
	}
}

/* What a burst's replies share, and how many there have been. */
struct replies {
	const struct plan *plan;
	const struct plan_choice *choice_of;
	struct ticket_fields ticket_fields;
	uint32_t clock;
	uint32_t offers;
	uint32_t waits;
};

struct WIRE_LAYOUT wait_reply {
	struct wire_header header;
	struct wire_wait wait;
};

struct WIRE_LAYOUT offer_reply {
	struct wire_header header;
	struct wire_offer offer;
	uint32_t job;
	uint32_t round;
	uint8_t ticket_size;
	uint8_t ticket[TICKET_SIZE];
	uint16_t constraint_size;
};

/* The serial and the device stay as the request has them. */
static inline void *begin_reply(const struct replies *replies, struct datagram *datagram,
                                enum wire_type type, size_t size)
{
	struct wire_header *header = (struct wire_header *)datagram->payload;
	uint64_t word = header_word(type, size - WIRE_HEADER_SIZE);

	datagram->size = size;
	memcpy(header, &word, sizeof(word));
	header->clock = replies->clock;
	return header;
}

static inline void write_wait_for(struct replies *replies, struct datagram *datagram,
                                  enum wait_reason reason, uint32_t delay_ms)
{
	struct wait_reply *reply = begin_reply(replies, datagram, WIRE_WAIT, sizeof(*reply));

	reply->wait = (struct wire_wait){delay_ms, reason};
	replies->waits++;
}

static inline void write_wait(struct answerer *answerer, struct replies *replies,
                              struct datagram *datagram, enum wait_reason reason, uint32_t mean_ms)
{
	write_wait_for(replies, datagram, reason, pacing_jitter(&answerer->pacing, mean_ms));
}

static inline void write_offer(struct answerer *answerer, struct replies *replies,
                               struct datagram *datagram, uint32_t job, uint32_t round)
{
	struct offer_reply *reply = begin_reply(replies, datagram, WIRE_OFFER, sizeof(*reply));
	struct ticket_subject subject = {&reply->header.device, &datagram->source, job, round};

	reply->offer = (struct wire_offer){
		0, pacing_jitter(&answerer->pacing, answerer->pacing.wanted_ms), 1};
	reply->job = job;
	reply->round = round;
	reply->ticket_size = TICKET_SIZE;
	reply->constraint_size = 0;
	ticket_queue_add(&answerer->tickets, &subject, replies->ticket_fields, reply->ticket);
	if (ticket_queue_full(&answerer->tickets))
		sign_tickets(answerer);
	replies->offers++;
}

/* As sampler_takes(). */
static AVX2_INLINE void sample(struct answerer *answerer, const struct exchange *exchange)
{
	struct sampler *sampler = &answerer->sampler;

	if (exchange->hash > sampler->threshold)
		return;

	uint32_t *bucket = sampler_bucket(sampler, exchange->hash);
	uint32_t tag = sampler_tag(exchange->hash);
	__m256i taken = _mm256_load_si256((const __m256i *)bucket);
	__m256i found = _mm256_cmpeq_epi32(taken, _mm256_set1_epi32((int)tag));

	if (__builtin_expect(!_mm256_testz_si256(found, found), true))
		return;

	/* Each tag's lowest bit is set. */
	unsigned used = __builtin_popcount(
		_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_slli_epi32(taken, 31))));

	if (used < SAMPLER_WAYS)
		bucket[used] = tag;
	note_sighting(answerer, exchange);
}

static inline uint32_t open_round_of(const struct replies *replies, uint32_t box)
{
	return atomic_load_explicit(&replies->choice_of[box].listing->round, memory_order_acquire);
}

/* Whether it has a private constraint or limits. The two are neighbours, so one test tells. */
static inline bool needs_general_path(const struct listing *listing)
{
	uint32_t both;

	static_assert(offsetof(struct listing, has_limits) + sizeof(listing->has_limits) ==
	                      offsetof(struct listing, constraint_size) + sizeof(both),
	              "they make up one word");
	memcpy(&both, (const char *)listing + offsetof(struct listing, constraint_size),
	       sizeof(both));
	return both != 0;
}

static AVX2_INLINE bool offer_job(struct answerer *answerer, struct replies *replies,
                                  struct exchange *exchange, uint32_t box)
{
	const struct plan_choice *choice = &replies->choice_of[box];
	const struct listing *listing = choice->listing;
	uint32_t round = atomic_load_explicit(&listing->round, memory_order_acquire);

	if (round == 0 || needs_general_path(listing) || exchange->checkin.cursor != 0 ||
	    exchange->datagram->size < sizeof(struct offer_reply) ||
	    (replies->plan->rules.offer_budget &&
	     draw_offer(answerer, choice, round, exchange->repeats) != OFFER_GRANTED))
		return false;
	sample(answerer, exchange);
	write_offer(answerer, replies, exchange->datagram, listing->job, round);
	return true;
}

/* `first` is the device's best open box. */
static AVX2_INLINE bool match_at_once(struct answerer *answerer, struct replies *replies,
                                      struct exchange *exchange, uint32_t first)
{
	if (first == MATCH_NONE) {
		sample(answerer, exchange);
		write_wait(answerer, replies, exchange->datagram, WAIT_NO_WORK,
		           answerer->pacing.idle_ms);
		return true;
	}

	uint32_t funded = first_funded(answerer, exchange->query);

	if (funded != MATCH_NONE)
		return offer_job(answerer, replies, exchange, funded);
	if (open_round_of(replies, first) == 0 || replies->choice_of[first].listing->has_limits)
		return false;
	sample(answerer, exchange);
	write_wait(answerer, replies, exchange->datagram, WAIT_WANTED, answerer->pacing.wanted_ms);
	return true;
}

static AVX2_INLINE bool admit_to_room(struct answerer *answerer, struct replies *replies,
                                      struct exchange *exchange, uint32_t first)
{
	bool is_wanted = first != MATCH_NONE;

	if (!stays_long_enough(answerer, exchange) ||
	    (is_wanted && open_round_of(replies, first) == 0))
		return false;

	struct occupant *slot = own_slot(answerer, exchange);
	int64_t due = occupant_due(slot);

	if (may_stand_in(answerer, exchange, due))
		return false;
	sample(answerer, exchange);

	uint32_t mean_ms = room_delay(answerer, exchange, is_wanted);
	uint32_t delay_ms = keeps_appointment(answerer, due, mean_ms)
	                            ? due - answerer->now
	                            : pacing_jitter(&answerer->pacing, mean_ms);

	ask_back(answerer, exchange, slot, due, delay_ms);
	write_wait_for(replies, exchange->datagram, is_wanted ? WAIT_WANTED : WAIT_NO_WORK,
	               delay_ms);
	return true;
}

static AVX2_INLINE void answer_each(struct answerer *answerer, const struct exchange *end,
                                    bool any_open, bool is_offline)
{
	struct replies replies = {answerer->plan,
	                          answerer->plan->choice_of,
	                          answerer->ticket_fields,
	                          answerer->clock,
	                          0,
	                          0};
	_Atomic uint64_t *counts = answerer->channel.counters->counts;

	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++) {
		struct device_entry *entry = look_up(answerer, exchange);

		if (__builtin_expect(entry == NULL && exchange->query != NULL, true)) {
			uint32_t first = any_open ? exchange->query->first : MATCH_NONE;

			if (__builtin_expect(
				    is_offline ? admit_to_room(answerer, &replies, exchange, first)
					       : match_at_once(answerer, &replies, exchange, first),
				    true))
				continue;
		}
		general_answer(answerer, exchange, entry);
	}
	counter_add(&counts[COUNT_CHECKINS], replies.offers + replies.waits);
	counter_add(&counts[COUNT_REPLY_OFFER], replies.offers);
	counter_add(&counts[COUNT_REPLY_WAIT], replies.waits);
}

/* Each mode gets a loop of its own, without the others' branches. */
AVX2 void fast_answer(struct answerer *answerer, const struct exchange *end)
{
	if (answerer->plan->rules.room != NULL)
		answer_each(answerer, end, answerer->any_open, true);
	else if (answerer->any_open)
		answer_each(answerer, end, true, false);
	else
		answer_each(answerer, end, false, false);
}

#endif
