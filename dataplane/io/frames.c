#include "dataplane/io/frames.h"

void frames_init(struct frames *frames, const struct net_host *host)
{
	frames->host = *host;
	frames->is_fast = avx2_supported();
	net_templates_init(&frames->templates, host->mac);
}

static inline enum net_checksums checked_by(uint32_t by_card, size_t place)
{
	return by_card >> place & 1 ? NET_BY_CARD : NET_BY_SOFTWARE;
}

#ifdef HAS_AVX2

/* Returns the places that it leaves to the general path. */
static AVX2_INLINE uint32_t read_each(struct frames *frames, size_t count, uint32_t by_card,
                                      struct datagram *burst)
{
	const __m256i biases = load_vector(frames->templates.biases);
	uint32_t left = 0;

	for (size_t place = 0; place < count; place++) {
		struct net_frame *frame = &frames->frames[place];
		uint8_t *bytes = frame->bytes;
		const struct net_template *form = net_fast_read(
			&frames->templates, biases, bytes, frame->size, checked_by(by_card, place));

		if (__builtin_expect(form == NULL, false)) {
			left |= 1U << place;
			continue;
		}
		frame->ip_offset = form->ip_offset;
		frame->transport_offset = form->transport_offset;
		burst[place].payload = bytes + form->payload_offset;
		burst[place].size = form->payload_size;
		net_fast_source(form, bytes, &burst[place].source);
	}
	return left;
}

/* A port without offloads gets a loop that never asks. */
static AVX2 uint32_t read_fast(struct frames *frames, size_t count, uint32_t by_card,
                               struct datagram *burst)
{
	return by_card == 0 ? read_each(frames, count, 0, burst)
	                    : read_each(frames, count, by_card, burst);
}

static AVX2_INLINE uint32_t turn_each(struct frames *frames, const struct datagram *burst,
                                      uint32_t places, enum net_checksums checksums)
{
	const struct reply_vectors vectors = reply_vectors_of(&frames->templates);
	uint32_t left = 0;

	for (uint64_t todo = places; todo != 0; todo &= todo - 1) {
		size_t place = _tzcnt_u64(todo);

		if (burst[place].size != 0 &&
		    !net_fast_turn_around(&vectors, &frames->frames[place], burst[place].size,
		                          checksums))
			left |= 1U << place;
	}
	return left;
}

/* Returns the places that it leaves to the general path. */
static AVX2 uint32_t turn_fast(struct frames *frames, const struct datagram *burst, uint32_t places,
                               enum net_checksums checksums)
{
	return checksums == NET_BY_CARD ? turn_each(frames, burst, places, NET_BY_CARD)
	                                : turn_each(frames, burst, places, NET_BY_SOFTWARE);
}

#endif

uint32_t frames_read(struct frames *frames, size_t count, uint32_t by_card, struct datagram *burst)
{
	uint32_t left = (UINT64_C(1) << count) - 1;
	uint32_t others = 0;
	/* One lesson a burst is enough, and costs little however mixed the traffic. */
	bool may_learn = frames->is_fast;

	debug_assert(count <= BURST_MAX);
#ifdef HAS_AVX2
	if (frames->is_fast && count > 0)
		left = read_fast(frames, count, by_card, burst);
#endif
	for (; left != 0; left &= left - 1) {
		size_t place = __builtin_ctz(left);
		struct net_frame *frame = &frames->frames[place];
		size_t size = frame->size;
		struct net_reading reading =
			net_read(&frames->host, frame, checked_by(by_card, place));

		if (reading.verdict == NET_DATAGRAM && net_payload_size(frame) > WIRE_PAYLOAD_MAX)
			reading = (struct net_reading){NET_DROP, DROP_OVERSIZE};
		if (reading.verdict == NET_DATAGRAM) {
			burst[place] = (struct datagram){
				net_payload(frame), net_payload_size(frame), net_source(frame)};
			may_learn =
				may_learn && !net_templates_learn(&frames->templates, frame, size);
		} else {
			frames->readings[place] = reading;
			others |= 1U << place;
		}
	}
	return others;
}

void frames_turn_around(struct frames *frames, const struct datagram *burst, uint32_t places,
                        enum net_checksums checksums)
{
#ifdef HAS_AVX2
	if (frames->is_fast)
		places = turn_fast(frames, burst, places, checksums);
#endif
	for (; places != 0; places &= places - 1) {
		size_t place = __builtin_ctz(places);

		if (burst[place].size != 0)
			net_turn_around(&frames->host, &frames->frames[place], burst[place].size,
			                checksums);
	}
}
