/*
 * The fast path for frames, with AVX2. Nearly every frame has the form of an earlier one: the same
 * size, family, tag and destination. So a frame that net_read() has taken becomes a template, and
 * one compare with that makes all the checks of its headers. Any other is left to net_read().
 */
#pragma once

#include "dataplane/net/checksum.h"
#include "dataplane/net/net.h"
#include "shm/base/avx2.h"

#define VECTOR_SIZE 32
#define VECTOR_WORDS (VECTOR_SIZE / sizeof(uint16_t))

/* Two vectors from the source's MAC address on hold all headers, and the first the whole of IPv4's.
 */
#define HEAD_START offsetof(struct ethernet_header, source)
#define HEAD_END (HEAD_START + 2 * VECTOR_SIZE)

/* The processor adds pairs of words only as signed numbers, so each is first lowered by this. */
#define WORD_BIAS 0x8000

/* A power of two, so that finding one is a shift. */
#define NET_TEMPLATE_SIZE 512

struct net_template {
	/* Each word of the head, masked and less `low`, must be at most `span`. */
	alignas(NET_TEMPLATE_SIZE) uint16_t mask[2 * VECTOR_WORDS];
	uint16_t low[2 * VECTOR_WORDS];
	uint16_t span[2 * VECTOR_WORDS];

	/* 1 for each word that a checksum covers. The tail is the frame's last vector. */
	uint16_t ip_weights[VECTOR_WORDS];
	uint16_t head_weights[2 * VECTOR_WORDS];
	uint16_t middle_weights[VECTOR_WORDS];
	uint16_t tail_weights[VECTOR_WORDS];
	uint32_t addends[4]; /* to the sums of UDP and of IP: the biases and the pseudo-header */

	/* The source address is the 16 bytes at `source_offset`, masked and with a prefix. */
	struct device_address source_mask;
	struct device_address source_prefix;
	size_t source_offset;
	size_t payload_offset;
	size_t tail_offset;
	uint16_t payload_size;
	uint16_t size; /* of the frame */
	uint8_t ip_offset;
	uint8_t transport_offset;
};

#define NET_TEMPLATES 16

struct net_templates {
	struct net_template by_size[NET_TEMPLATES];
	/* The compiler would build these anew for each frame, were they constants. */
	alignas(VECTOR_SIZE) uint16_t biases[VECTOR_WORDS];
	uint16_t ones[VECTOR_WORDS];
	uint8_t own_mac[16];
};

void net_templates_init(struct net_templates *templates, struct mac own);

/* `frame` is one in which net_read() has just found a datagram, and `size` what it was before.
 * Returns false for a form that no template can stand for. */
bool net_templates_learn(struct net_templates *templates, const struct net_frame *frame,
                         size_t size);

static inline size_t net_template_index(size_t size)
{
	return size / 2 % NET_TEMPLATES;
}

#ifdef HAS_AVX2

/* Keeps a pointer in a register, where the compiler would work it out again for each use. */
static inline const void *opaque(const void *pointer)
{
	__asm__("" : "+r"(pointer));
	return pointer;
}

static AVX2_INLINE __m256i load_vector(const void *bytes)
{
	return _mm256_loadu_si256(bytes);
}

/* Adds neighbouring words, each times its weight. */
static AVX2_INLINE __m256i weigh(__m256i biases, __m256i words, __m256i weights)
{
	return _mm256_madd_epi16(words ^ biases, weights);
}

/* The total of each one's lanes, in the first two lanes. */
static AVX2_INLINE __m128i two_totals(__m256i first, __m256i second)
{
	__m256i fours = _mm256_hadd_epi32(first, second);
	__m128i pairs =
		_mm_add_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1));

	return _mm_hadd_epi32(pairs, pairs);
}

/* Not 0 in each word that is out of its range. */
static AVX2_INLINE __m256i excess_over(const struct net_template *form, size_t word, __m256i words)
{
	__m256i above_low = _mm256_sub_epi16(words & load_vector(&form->mask[word]),
	                                     load_vector(&form->low[word]));

	return _mm256_subs_epu16(above_low, load_vector(&form->span[word]));
}

static AVX2_INLINE bool checksums_hold(const struct net_template *form, __m256i biases,
                                       const uint8_t *bytes, __m256i first, __m256i second)
{
	__m256i ip = weigh(biases, first, load_vector(form->ip_weights));
	__m256i udp = _mm256_add_epi32(
		weigh(biases, first, load_vector(form->head_weights)),
		weigh(biases, second, load_vector(&form->head_weights[VECTOR_WORDS])));
	const uint8_t *tail = bytes + form->tail_offset;

	udp = _mm256_add_epi32(udp,
	                       weigh(biases, load_vector(tail), load_vector(form->tail_weights)));
	for (const uint8_t *at = bytes + HEAD_END; at < tail; at += VECTOR_SIZE)
		udp = _mm256_add_epi32(
			udp, weigh(biases, load_vector(at), load_vector(form->middle_weights)));

	__m128i both =
		_mm_add_epi32(two_totals(udp, ip), _mm_load_si128((const __m128i *)form->addends));

	/* Sums this small fold to 0xffff in one step, if they do at all. */
	return _mm_cvtsi128_si32(_mm_hadd_epi16(both, both)) == -1;
}

/* Returns the frame's template, and only where net_read() would find a datagram. Else NULL. */
static AVX2_INLINE const struct net_template *net_fast_read(const struct net_templates *templates,
                                                            __m256i biases, const uint8_t *bytes,
                                                            uint16_t size,
                                                            enum net_checksums checksums)
{
	const struct net_template *form = opaque(&templates->by_size[net_template_index(size)]);

	if (form->size != size)
		return NULL;

	__m256i first = load_vector(bytes + HEAD_START);
	__m256i second = load_vector(bytes + HEAD_START + VECTOR_SIZE);
	__m256i wrong = excess_over(form, 0, first) | excess_over(form, VECTOR_WORDS, second);

	if (!_mm256_testz_si256(wrong, wrong) ||
	    (checksums == NET_BY_SOFTWARE && !checksums_hold(form, biases, bytes, first, second)))
		return NULL;
	return form;
}

static AVX2_INLINE void net_fast_source(const struct net_template *form, const uint8_t *bytes,
                                        struct device_address *source)
{
	__m128i address = _mm_loadu_si128((const void *)(bytes + form->source_offset));

	_mm_storeu_si128((void *)source,
	                 (address & _mm_load_si128((const void *)&form->source_mask)) |
	                         _mm_load_si128((const void *)&form->source_prefix));
}

/* The fast path turns a frame around if its UDP checksum covers no more than this. That holds for
 * WAIT, and for an OFFER of one job with no constraint, even with a MAC and over IPv6. */
#define REPLY_VECTORS 4
#define REPLY_COVERED_MAX (REPLY_VECTORS * VECTOR_SIZE)

/* For a caller to load once for a burst. */
struct reply_vectors {
	__m256i biases;
	__m256i ones;
	__m128i own_mac; /* the start of a frame that has nothing but this source */
};

static AVX2_INLINE struct reply_vectors reply_vectors_of(const struct net_templates *templates)
{
	return (struct reply_vectors){load_vector(templates->biases), load_vector(templates->ones),
	                              _mm_load_si128((const void *)templates->own_mac)};
}

/*
 * Sums a reply from its request's addresses on, since neither sum depends on which way round they
 * are. The old size and checksum of UDP lie in vector `holed`, where `weights` leaves them out.
 * The upper half of the result is the sum of an IPv4 header's addresses.
 */
static AVX2_INLINE uint64_t reply_sums(const struct reply_vectors *vectors,
                                       const uint8_t *addresses, size_t covered, size_t holed,
                                       __m256i weights)
{
	static const uint8_t zeros_then_ones[2 * REPLY_COVERED_MAX] = {
		[REPLY_COVERED_MAX... 2 * REPLY_COVERED_MAX - 1] = 0xff};
	const uint8_t *beyond = opaque(zeros_then_ones + REPLY_COVERED_MAX - covered);
	__m256i first = load_vector(addresses);
	__m256i udp = weigh(vectors->biases, first, holed == 0 ? weights : vectors->ones);
	__m256i ip = weigh(vectors->biases, first,
	                   _mm256_setr_epi16(1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));

#pragma GCC unroll 4
	for (size_t i = 1; i < REPLY_VECTORS; i++) {
		__m256i words = _mm256_andnot_si256(load_vector(beyond + i * VECTOR_SIZE),
		                                    load_vector(addresses + i * VECTOR_SIZE));

		udp = _mm256_add_epi32(
			udp, weigh(vectors->biases, words, i == holed ? weights : vectors->ones));
	}
	return _mm_cvtsi128_si64(two_totals(udp, ip));
}

static inline uint16_t fold_32(uint32_t sum)
{
	return (sum + (sum << 16 | sum >> 16)) >> 16;
}

/* `sum` is from reply_sums(), which has weighed all words but two. */
static inline void finish_udp(struct udp_header *udp, uint16_t size, uint32_t sum)
{
	udp->size = size;
	/* This is the complement, but 0xffff in place of 0, which would mean "none". */
	udp->checksum = -fold_32(sum + 2U * size + htons(IPPROTO_UDP) +
	                         (REPLY_COVERED_MAX / 2 - 2) * WORD_BIAS + 1);
}

/* A card starts from the sum of the pseudo-header. */
static inline void start_card(struct udp_header *udp, uint16_t size, uint32_t addresses)
{
	udp->size = size;
	udp->checksum = fold_32(addresses + size + htons(IPPROTO_UDP));
}

static AVX2_INLINE void fast_turn_ipv4(const struct reply_vectors *vectors, struct ipv4_header *ip,
                                       size_t udp_size, enum net_checksums checksums)
{
	const __m128i swap = _mm_setr_epi8(4, 5, 6, 7, 0, 1, 2, 3, 10, 11, 8, 9, -1, -1, -1, -1);
	const __m256i weights = _mm256_setr_epi16(1, 1, 1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1);
	const uint64_t start = IPV4_PLAIN | (uint64_t)htons(IPV4_DONT_FRAGMENT) << 48;
	uint8_t *addresses = (uint8_t *)ip + offsetof(struct ipv4_header, source);
	struct udp_header *udp = (void *)(ip + 1);
	uint64_t sums = checksums == NET_BY_CARD
	                        ? checksum_load(addresses)
	                        : reply_sums(vectors, addresses, 8 + udp_size, 0, weights);
	uint16_t size = htons(sizeof(*ip) + udp_size);

	_mm_storeu_si128((void *)addresses,
	                 _mm_shuffle_epi8(_mm_loadu_si128((void *)addresses), swap));
	memcpy(ip, &start, sizeof(start));
	ip->size = size;
	ip->hop_limit = HOP_LIMIT;
	ip->protocol = IPPROTO_UDP;
	if (checksums == NET_BY_CARD) {
		ip->checksum = 0;
		start_card(udp, htons(udp_size), checksum_fold(sums));
		return;
	}
	ip->checksum = ~fold_32((sums >> 32) + 4 * WORD_BIAS + size + htons(IPV4_PLAIN << 8) +
	                        htons(IPV4_DONT_FRAGMENT) + htons(HOP_LIMIT << 8 | IPPROTO_UDP));
	finish_udp(udp, htons(udp_size), sums);
}

static AVX2_INLINE void fast_turn_ipv6(const struct reply_vectors *vectors, struct ipv6_header *ip,
                                       size_t udp_size, enum net_checksums checksums)
{
	const __m256i weights = _mm256_setr_epi16(1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
	uint8_t *addresses = (uint8_t *)ip + offsetof(struct ipv6_header, source);
	struct udp_header *udp = (void *)(ip + 1);
	__m256i both = load_vector(addresses);
	uint16_t source_port = udp->source;

	if (checksums == NET_BY_CARD)
		start_card(udp, htons(udp_size),
		           checksum_fold(checksum_sum(addresses, sizeof(both))));
	else
		finish_udp(udp, htons(udp_size),
		           reply_sums(vectors, addresses, sizeof(both) + udp_size, 1, weights));
	udp->source = udp->destination;
	udp->destination = source_port;
	_mm256_storeu_si256((void *)addresses, _mm256_permute2x128_si256(both, both, 1));
	ip->version_and_flow = htonl(6U << 28);
	ip->payload_size = htons(udp_size);
	ip->protocol = IPPROTO_UDP;
	ip->hop_limit = HOP_LIMIT;
}

/* As net_turn_around(), for a payload of 16 bytes or more. Returns false, having changed nothing,
 * for one that is too long. It reads REPLY_COVERED_MAX bytes whatever the size. */
static AVX2_INLINE bool net_fast_turn_around(const struct reply_vectors *vectors,
                                             struct net_frame *frame, size_t payload_size,
                                             enum net_checksums checksums)
{
	/* A negative index gives 0. */
	const __m128i to_destination =
		_mm_setr_epi8(6, 7, 8, 9, 10, 11, -1, -1, -1, -1, -1, -1, 12, 13, 14, 15);
	const struct net_frame request = *frame;
	size_t udp_size = sizeof(struct udp_header) + payload_size;
	__m128i_u *ethernet = (void *)request.bytes;
	uint8_t *udp = request.bytes + request.transport_offset;

	debug_assert(8 + udp_size >= VECTOR_SIZE);
	if (udp_size > REPLY_COVERED_MAX - 2 * sizeof(struct device_address))
		return false;
	frame->size = request.transport_offset + udp_size;
	_mm_storeu_si128(ethernet, _mm_shuffle_epi8(_mm_loadu_si128(ethernet), to_destination) |
	                                   vectors->own_mac);
	/* No IPv4 header ends this late, even behind a tag. */
	if (__builtin_expect(request.transport_offset > sizeof(struct ipv6_header), false))
		fast_turn_ipv6(vectors, (void *)(udp - sizeof(struct ipv6_header)), udp_size,
		               checksums);
	else
		fast_turn_ipv4(vectors, (void *)(udp - sizeof(struct ipv4_header)), udp_size,
		               checksums);
	return true;
}

#endif
