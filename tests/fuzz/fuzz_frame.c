/*
 * The frame parser, against a plain reading of the same frame, and the fast path against the
 * parser. An input is choices and a frame.
 */
#include "dataplane/io/frames.h"
#include "tests/dataplane/net/frames.h"
#include "tests/fuzz/fuzz.h"

enum choice {
	CARD_CHECKED = 1,
	ANY_ADDRESS = 2,
	RESEALED = 4, /* few mutations would get past the checksums */
	CARD_WRITES = 8,
};

/* Where the parts of an IP packet lie in its frame. */
struct layout {
	size_t ip;
	size_t transport;
	size_t end;
	uint8_t protocol;
	bool ipv6;
};

static bool lay_out(const struct sample *frame, struct layout *at)
{
	const uint8_t *bytes = frame->bytes;

	at->ip = get_16(bytes + 12) == 0x8100 ? 18 : 14;

	const uint8_t *ip = bytes + at->ip;
	uint16_t type = get_16(ip - 2);

	at->ipv6 = type == 0x86dd;
	at->transport = at->ip + (at->ipv6 ? 40 : (ip[0] & 15) * 4);
	at->end = at->ip + (at->ipv6 ? 40 + get_16(ip + 4) : get_16(ip + 2));
	at->protocol = ip[at->ipv6 ? 6 : 9];
	if ((!at->ipv6 && type != 0x0800) || at->end > frame->size)
		return false;
	while (at->ipv6 && at->transport + 8 <= at->end &&
	       (at->protocol == IPPROTO_HOPOPTS || at->protocol == IPPROTO_DSTOPTS)) {
		at->protocol = bytes[at->transport];
		at->transport += (bytes[at->transport + 1] + 1) * 8;
	}
	if (at->transport + 8 > at->end)
		return false;
	if (at->protocol != IPPROTO_UDP)
		return true;

	size_t udp_end = at->transport + get_16(bytes + at->transport + 4);
	bool fits = udp_end >= at->transport + 8 && udp_end <= at->end;

	at->end = udp_end;
	return fits;
}

static uint16_t header_sum(const struct sample *frame, const struct layout *at)
{
	return at->ipv6 ? 0xffff : plain_sum(frame->bytes + at->ip, at->transport - at->ip, 0);
}

static uint16_t body_sum(const struct sample *frame, const struct layout *at)
{
	size_t size = at->end - at->transport;
	uint16_t pseudo_header = plain_sum(frame->bytes + at->ip + (at->ipv6 ? 8 : 12),
	                                   at->ipv6 ? 32 : 8, at->protocol + size);

	return plain_sum(frame->bytes + at->transport, size,
	                 at->protocol == IPPROTO_ICMP ? 0 : pseudo_header);
}

static void reseal(struct sample *frame)
{
	struct layout at;

	if (!lay_out(frame, &at))
		return;

	uint8_t *checksum = frame->bytes + at.transport + (at.protocol == IPPROTO_UDP ? 6 : 2);

	put_16(checksum, 0);
	put_16(checksum, ~body_sum(frame, &at));
	if (!at.ipv6) {
		put_16(frame->bytes + at.ip + 10, 0);
		put_16(frame->bytes + at.ip + 10, ~header_sum(frame, &at));
	}
}

/* A reply is well sealed, goes back to one sender, and is no longer than what it answers. */
static void check_reply(const struct sample *request, const struct sample *reply)
{
	struct layout asked;
	struct layout at;

	REQUIRE(lay_out(request, &asked) && lay_out(reply, &at));
	REQUIRE(reply->size <= request->size && at.end == reply->size);
	REQUIRE(header_sum(reply, &at) == 0xffff && body_sum(reply, &at) == 0xffff);
	REQUIRE(memcmp(reply->bytes, request->bytes + 6, 6) == 0 && (reply->bytes[0] & 1) == 0);
	REQUIRE(memcmp(reply->bytes + 12, request->bytes + 12, at.ip - 12) == 0);

	size_t width = at.ipv6 ? 16 : 4;
	size_t source = at.ip + (at.ipv6 ? 8 : 12);

	REQUIRE(memcmp(reply->bytes + source, request->bytes + source + width, width) == 0);
	REQUIRE(memcmp(reply->bytes + source + width, request->bytes + source, width) == 0);
	REQUIRE(at.ipv6 ? request->bytes[source] != 0xff : request->bytes[source] >> 4 != 0xe);
	REQUIRE(at.end - at.transport == asked.end - asked.transport);
	REQUIRE(memcmp(reply->bytes + at.transport + 8, request->bytes + asked.transport + 8,
	               at.end - at.transport - 8) == 0);
}

/* Echoes the datagram in place, which must give the frame that a deferred answer would get. */
static void echo(const struct net_host *host, struct net_frame *frame)
{
	struct net_path path = net_path_back(host, frame);
	struct sample deferred = {0};
	struct net_frame written = frame_of(&deferred);

	net_write_datagram(&path, &written, net_payload(frame), net_payload_size(frame),
	                   NET_BY_SOFTWARE);
	net_turn_around(host, frame, net_payload_size(frame), NET_BY_SOFTWARE);
	REQUIRE(written.size == frame->size);
	REQUIRE(memcmp(written.bytes, frame->bytes, frame->size) == 0);
}

static struct net_host chosen_host(uint8_t choices)
{
	struct net_host host = usual_host();

	if (choices & ANY_ADDRESS) {
		host.endpoints[0].address = address_of("0.0.0.0");
		host.endpoints[1].address = address_of("::");
	}
	return host;
}

/* `stale` fills the buffer behind the frame. */
static struct net_reading answer(struct sample *sample, uint8_t choices, uint8_t stale)
{
	struct net_host host = chosen_host(choices);
	struct net_frame frame = frame_of(sample);
	struct net_path wanted = {.remote.address = address_of(PEER_IPV6)};

	memset(sample->bytes + sample->size, stale, sizeof(sample->bytes) - sample->size);

	struct net_reading reading =
		net_read(&host, &frame, choices & CARD_CHECKED ? NET_BY_CARD : NET_BY_SOFTWARE);

	if (reading.verdict == NET_DATAGRAM)
		echo(&host, &frame);
	if (reading.verdict == NET_NEIGHBOUR_FOUND && net_found_neighbour(&frame, &wanted))
		REQUIRE(memcmp(&wanted.remote_mac, sample->bytes + 6, 6) == 0);
	sample->size = frame.size;
	return reading;
}

static void check_was_sealed(const struct sample *request)
{
	struct layout at;

	REQUIRE(lay_out(request, &at) && header_sum(request, &at) == 0xffff);
	REQUIRE(body_sum(request, &at) == 0xffff ||
	        (!at.ipv6 && get_16(request->bytes + at.transport + 6) == 0));
}

/* Has the queue read one frame and echo a part of it. Returns whether it was a request. */
static bool pass_through(struct frames *frames, struct sample *sample, uint8_t choices,
                         struct datagram *request)
{
	frames->frames[0] = frame_of(sample);
	if (frames_read(frames, 1, choices & CARD_CHECKED ? 1 : 0, request) != 0)
		return false;

	struct datagram reply = *request;

	/* Replies of every size follow from requests of a few. */
	reply.size = request->size < WIRE_HEADER_SIZE
	                     ? 0
	                     : WIRE_HEADER_SIZE +
	                               request->payload[0] % (request->size - WIRE_HEADER_SIZE + 1);
	frames_turn_around(frames, &reply, 1,
	                   choices & CARD_WRITES ? NET_BY_CARD : NET_BY_SOFTWARE);
	return true;
}

/* The fast path has learnt from `teacher`, of which it gets a copy. */
static void compare_paths(const struct sample *request, struct sample teacher, uint8_t choices)
{
	static struct frames paths[2];
	struct net_host host = chosen_host(choices);
	struct sample replies[2] = {*request, *request};
	struct datagram read[2];
	bool taken[2];

	for (int path = 0; path < 2; path++) {
		frames_init(&paths[path], &host);
		if (path == 0)
			paths[path].is_fast = false;
		else
			pass_through(&paths[path], &teacher, CARD_CHECKED, &read[path]);
		memset(replies[path].bytes + request->size, path ? 0xa5 : 0,
		       sizeof(request->bytes) - request->size);
		taken[path] = pass_through(&paths[path], &replies[path], choices, &read[path]);
	}
	REQUIRE(taken[0] == taken[1] && paths[0].frames[0].size == paths[1].frames[0].size);
	REQUIRE(memcmp(replies[0].bytes, replies[1].bytes, request->size) == 0);
	if (!taken[0]) {
		REQUIRE(paths[0].readings[0].verdict == paths[1].readings[0].verdict);
		REQUIRE(paths[0].readings[0].reason == paths[1].readings[0].reason);
		return;
	}
	REQUIRE(read[0].payload - replies[0].bytes == read[1].payload - replies[1].bytes);
	REQUIRE(read[0].size == read[1].size && ip_equal(&read[0].source, &read[1].source));
}

/* Its teacher is the frame itself, and then a good one of its size on each route. */
static void check_fast_path(const struct sample *request, uint8_t choices)
{
	static const uint8_t zeros[WIRE_PAYLOAD_MAX];

	compare_paths(request, *request, choices);
	for (unsigned number = 0; number < ROUTES; number++) {
		size_t headers = udp_sample(route_in(number), zeros, 0).size;

		if (request->size >= headers && request->size - headers <= sizeof(zeros))
			compare_paths(request,
			              udp_sample(route_in(number), zeros, request->size - headers),
			              choices);
	}
}

void fuzz_try(const uint8_t *data, size_t size)
{
	struct sample request = {.size = size - 1};

	if (size == 0 || request.size > sizeof(request.bytes))
		return;
	memcpy(request.bytes, data + 1, request.size);
	if (data[0] & RESEALED)
		reseal(&request);
	check_fast_path(&request, data[0]);

	struct sample reply = request;
	struct sample again = request;
	struct net_reading reading = answer(&reply, data[0], 0x00);
	struct net_reading other = answer(&again, data[0], 0xff);

	/* What an earlier frame left in the buffer neither decides nor leaks. */
	REQUIRE(reading.verdict == other.verdict && reading.reason == other.reason);
	if (reading.verdict == NET_DROP || reading.verdict == NET_NEIGHBOUR_FOUND)
		return;
	REQUIRE(reply.size == again.size && memcmp(reply.bytes, again.bytes, reply.size) == 0);
	if (reading.verdict != NET_NEIGHBOUR_REPLY)
		check_reply(&request, &reply);
	if (reading.verdict == NET_DATAGRAM && (data[0] & CARD_CHECKED) == 0)
		check_was_sealed(&request);
	/* Two hosts must not keep answering each other. */
	if (reading.verdict != NET_DATAGRAM) {
		other = answer(&reply, data[0], 0x00);
		REQUIRE(other.verdict == NET_DROP || other.verdict == NET_NEIGHBOUR_FOUND);
	}
}

static void seed(struct sample sample)
{
	fuzz_seed_with(RESEALED, sample.bytes, sample.size);
}

static void seed_discovery(struct route route, uint8_t type, const char *target)
{
	struct device_address address = address_of(target);
	uint8_t message[32] = {type, [24] = 1, 1};

	memcpy(message + 8, &address, sizeof(address));
	route.hop_limit = 255;
	seed(icmp_sample(route, message, sizeof(message)));
}

void fuzz_write_seeds(void)
{
	static const uint8_t options[6] = {1, 1, 0, 0};

	for (unsigned number = 0; number < ROUTES; number++) {
		struct route route = route_in(number);
		bool ipv6 = number % 2 == OVER_IPV6;
		const uint8_t ping[12] = {ipv6 ? 128 : 8};

		seed(udp_sample(route, "hello", 5));
		seed(udp_sample(route, (uint8_t[82]){35}, 82));
		seed(icmp_sample(route, ping, sizeof(ping)));
		if (ipv6) {
			seed_discovery(route, 135, HOST_IPV6);
			seed_discovery(route, 136, PEER_IPV6);
		} else {
			seed(arp_sample(route, 1, MAC_BROADCAST));
			seed(arp_sample(route, 2, HOST_MAC));
		}
		route.options = options;
		route.options_size = ipv6 ? 6 : 4;
		seed(udp_sample(route, "hello", 5));
	}
}
