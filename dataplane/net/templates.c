/* Makes a template from a frame. It asks of later frames all that net_read() would. */
#include "dataplane/net/fast.h"
#include "dataplane/net/layers.h"

void net_templates_init(struct net_templates *templates, struct mac own)
{
	memset(templates, 0, sizeof(*templates));
	memcpy(templates->own_mac + offsetof(struct ethernet_header, source), &own, sizeof(own));
	for (size_t word = 0; word < VECTOR_WORDS; word++) {
		templates->biases[word] = WORD_BIAS;
		templates->ones[word] = 1;
	}
	/* Each has a size that belongs to another, so none matches yet. */
	for (size_t i = 0; i < NET_TEMPLATES; i++)
		templates->by_size[i].size = 2 * (i + 1);
}

/* A template being made from `frame`. */
struct draft {
	struct net_template *form;
	const struct net_frame *frame;
};

/* `mask` and the bounds are of the word as it lies in memory. */
static void require_range(struct draft draft, const void *field, uint16_t mask, uint16_t low,
                          uint16_t high)
{
	size_t offset = (const uint8_t *)field - draft.frame->bytes;
	size_t word = (offset - HEAD_START) / 2;

	debug_assert(offset % 2 == 0 && offset >= HEAD_START && offset < HEAD_END);
	draft.form->mask[word] = mask;
	draft.form->low[word] = low;
	draft.form->span[word] = high - low;
}

static void require_same_bits(struct draft draft, const void *field, uint16_t mask)
{
	uint16_t word;

	memcpy(&word, field, sizeof(word));
	require_range(draft, field, mask, word & mask, word & mask);
}

static void require_same(struct draft draft, const void *field, size_t size)
{
	for (size_t at = 0; at < size; at += 2)
		require_same_bits(draft, (const uint8_t *)field + at, UINT16_MAX);
}

#define FIELD(header, member) ((const uint8_t *)(header) + offsetof(__typeof__(*(header)), member))

/* The bits of a word's first byte, and of its second. */
#define FIRST(bits) htons((bits) << 8)
#define SECOND(bits) htons(bits)

static void learn_ipv4(struct draft draft)
{
	const struct ipv4_header *ip = ip_of(draft.frame);
	struct net_template *form = draft.form;

	require_same_bits(draft, FIELD(ip, version_and_words), FIRST(0xff));
	require_same(draft, FIELD(ip, size), sizeof(ip->size));
	require_same_bits(draft, FIELD(ip, fragment), htons(IPV4_FRAGMENT_BITS));
	require_same_bits(draft, FIELD(ip, hop_limit), SECOND(0xff));
	/* From 1.0.0.0 to 223.255.255.255, a source is one host. */
	require_range(draft, FIELD(ip, source), FIRST(0xff), FIRST(1), FIRST(223));
	require_same(draft, FIELD(ip, destination), sizeof(ip->destination));
	for (size_t at = 0; at < sizeof(*ip); at += 2)
		form->ip_weights[(form->ip_offset + at - HEAD_START) / 2] = 1;
	form->addends[1] = sizeof(*ip) / 2 * WORD_BIAS;
	form->source_offset =
		form->ip_offset + offsetof(struct ipv4_header, source) - IP_MAPPED_OFFSET;
	form->source_prefix = ip_from_ipv4(&(uint32_t){0});
	memset(form->source_mask.bytes + IP_MAPPED_OFFSET, 0xff, sizeof(ip->source));
}

static void learn_ipv6(struct draft draft)
{
	const struct ipv6_header *ip = ip_of(draft.frame);

	require_same_bits(draft, FIELD(ip, version_and_flow), FIRST(0xf0));
	require_same(draft, FIELD(ip, payload_size), sizeof(ip->payload_size));
	require_same_bits(draft, FIELD(ip, protocol), FIRST(0xff));
	/* Such a source is not unspecified, mapped from IPv4, or a group. */
	require_range(draft, FIELD(ip, source), FIRST(0xff), FIRST(1), FIRST(0xfe));
	require_same(draft, FIELD(ip, destination), sizeof(ip->destination));
	draft.form->source_offset = draft.form->ip_offset + offsetof(struct ipv6_header, source);
	memset(&draft.form->source_mask, 0xff, sizeof(draft.form->source_mask));
}

/* The sum runs from the addresses, which end the IP header, to the end of the frame. */
static void weigh_udp(struct net_template *form, size_t start)
{
	size_t past_middle = HEAD_END;

	while (past_middle < form->tail_offset)
		past_middle += VECTOR_SIZE;
	for (size_t word = 0; word < 2 * VECTOR_WORDS; word++)
		form->head_weights[word] = HEAD_START + 2 * word >= start;
	for (size_t word = 0; word < VECTOR_WORDS; word++) {
		form->middle_weights[word] = 1;
		form->tail_weights[word] = form->tail_offset + 2 * word >= past_middle;
	}
	form->addends[0] = (form->size - start) / 2 * WORD_BIAS + htons(IPPROTO_UDP) +
	                   htons(form->size - form->transport_offset);
}

static void learn_udp(struct draft draft)
{
	const struct udp_header *udp = transport_of(draft.frame);

	require_range(draft, FIELD(udp, source), UINT16_MAX, 1, UINT16_MAX);
	require_same(draft, FIELD(udp, destination), sizeof(udp->destination) + sizeof(udp->size));
	/* Over IPv4 a sender may compute none. Then no word has any weight. */
	if (udp->checksum == 0) {
		require_same(draft, FIELD(udp, checksum), sizeof(udp->checksum));
		return;
	}
	require_range(draft, FIELD(udp, checksum), UINT16_MAX, 1, UINT16_MAX);
	weigh_udp(draft.form, draft.frame->transport_offset - (net_is_ipv6(draft.frame) ? 32 : 8));
}

bool net_templates_learn(struct net_templates *templates, const struct net_frame *frame,
                         size_t size)
{
	const struct ethernet_header *ethernet = (const void *)frame->bytes;
	struct draft draft = {&templates->by_size[net_template_index(size)], frame};

	/* Reading has shortened a frame that had options or a trailer. */
	if (frame->size != size || size % 2 != 0 || size < HEAD_END)
		return false;
	*draft.form = (struct net_template){
		.addends = {UINT16_MAX, UINT16_MAX}, /* so a sum of no words holds */
		.payload_offset = net_payload(frame) - frame->bytes,
		.tail_offset = size - VECTOR_SIZE,
		.payload_size = net_payload_size(frame),
		.size = size,
		.ip_offset = frame->ip_offset,
		.transport_offset = frame->transport_offset,
	};
	require_same_bits(draft, FIELD(ethernet, source), FIRST(1));
	require_same(draft, FIELD(ethernet, type), sizeof(ethernet->type));
	require_same(draft, (const uint8_t *)ip_of(frame) - sizeof(ethernet->type),
	             sizeof(ethernet->type));
	if (net_is_ipv6(frame))
		learn_ipv6(draft);
	else
		learn_ipv4(draft);
	learn_udp(draft);
	return true;
}
