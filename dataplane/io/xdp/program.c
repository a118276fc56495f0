#include "dataplane/io/xdp/xdp_filter.h"

#include <linux/bpf.h>

/* What each register holds. */
enum {
	RESULT = BPF_REG_0,
	CONTEXT = BPF_REG_1,
	FRAME = BPF_REG_2,
	FRAME_END = BPF_REG_3,
	SCRATCH = BPF_REG_4,
	SOCKET_MAP = BPF_REG_5,
};

/* The offset of a jump to the next rule, until the length of this one is known. */
#define NEXT_RULE INT16_MIN

#define EMIT(program, ...) g_array_append_vals(program, &(struct bpf_insn){__VA_ARGS__}, 1)

static void load(GArray *program, int size, int to, int base, size_t offset)
{
	EMIT(program, .code = BPF_LDX | BPF_MEM | size, .dst_reg = to, .src_reg = base,
	     .off = (int16_t)offset);
}

static void require_length(GArray *program, size_t length)
{
	EMIT(program, .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = SCRATCH, .src_reg = FRAME);
	EMIT(program, .code = BPF_ALU64 | BPF_ADD, .dst_reg = SCRATCH, .imm = (int32_t)length);
	EMIT(program, .code = BPF_JMP | BPF_JGT | BPF_X, .dst_reg = SCRATCH, .src_reg = FRAME_END,
	     .off = NEXT_RULE);
}

static void require_byte(GArray *program, size_t offset, uint8_t value)
{
	load(program, BPF_B, SCRATCH, FRAME, offset);
	EMIT(program, .code = BPF_JMP | BPF_JNE, .dst_reg = SCRATCH, .off = NEXT_RULE,
	     .imm = value);
}

/* Two bytes at a time, which is all the alignment that every header's fields have. */
static void require_bytes(GArray *program, size_t offset, const void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint16_t)) {
		uint16_t value;

		memcpy(&value, (const uint8_t *)bytes + at, sizeof(value));
		load(program, BPF_H, SCRATCH, FRAME, offset + at);
		EMIT(program, .code = BPF_JMP | BPF_JNE, .dst_reg = SCRATCH, .off = NEXT_RULE,
		     .imm = value);
	}
}

/* Of the header that ends at `end`; Ethernet's and a VLAN tag both end with the type. */
static void require_type(GArray *program, size_t end, uint16_t type)
{
	require_bytes(program, end - sizeof(type), &(uint16_t){htons(type)}, sizeof(type));
}

static void require_ipv4(GArray *program, size_t ip, const struct device_address *address)
{
	require_type(program, ip, ETHERTYPE_IP);
	require_byte(program, ip + offsetof(struct ipv4_header, protocol), IPPROTO_UDP);
	require_byte(program, ip + offsetof(struct ipv4_header, version_and_words), IPV4_PLAIN);
	load(program, BPF_H, SCRATCH, FRAME, ip + offsetof(struct ipv4_header, fragment));
	EMIT(program, .code = BPF_JMP | BPF_JSET, .dst_reg = SCRATCH, .off = NEXT_RULE,
	     .imm = htons(IPV4_FRAGMENT_BITS));
	if (!ip_is_unspecified(address))
		require_bytes(program, ip + offsetof(struct ipv4_header, destination),
		              address->bytes + IP_MAPPED_OFFSET, sizeof(struct in_addr));
}

static void require_ipv6(GArray *program, size_t ip, const struct device_address *address)
{
	require_type(program, ip, ETHERTYPE_IPV6);
	require_byte(program, ip + offsetof(struct ipv6_header, protocol), IPPROTO_UDP);
	if (!ip_is_unspecified(address))
		require_bytes(program, ip + offsetof(struct ipv6_header, destination),
		              address->bytes, sizeof(address->bytes));
}

/* return bpf_redirect_map(socket_map, context->rx_queue_index, XDP_PASS); */
static void redirect(GArray *program)
{
	load(program, BPF_W, BPF_REG_2, CONTEXT, offsetof(struct xdp_md, rx_queue_index));
	EMIT(program, .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1,
	     .src_reg = SOCKET_MAP);
	EMIT(program, .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = XDP_PASS);
	EMIT(program, .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map);
	EMIT(program, .code = BPF_JMP | BPF_EXIT);
}

static void end_rule(GArray *program)
{
	for (unsigned i = 0; i < program->len; i++) {
		struct bpf_insn *instruction = &g_array_index(program, struct bpf_insn, i);

		if (instruction->off == NEXT_RULE)
			instruction->off = (int16_t)(program->len - i - 1);
	}
}

static void add_rule(GArray *program, const struct mac *mac, const struct endpoint *endpoint,
                     bool tagged)
{
	bool ipv4 = ip_is_ipv4(&endpoint->address);
	size_t ip = sizeof(struct ethernet_header) + (tagged ? sizeof(struct vlan_header) : 0);
	size_t udp = ip + (ipv4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header));

	require_length(program, udp + sizeof(struct udp_header));
	/* First, since it turns away nearly all that is not ours. */
	require_bytes(program, udp + offsetof(struct udp_header, destination), &endpoint->port,
	              sizeof(endpoint->port));
	if (tagged)
		require_type(program, sizeof(struct ethernet_header), ETHERTYPE_VLAN);
	if (ipv4)
		require_ipv4(program, ip, &endpoint->address);
	else
		require_ipv6(program, ip, &endpoint->address);
	require_bytes(program, offsetof(struct ethernet_header, destination), mac, sizeof(*mac));
	redirect(program);
	end_rule(program);
}

static bool is_loopback(const struct device_address *address)
{
	if (ip_is_ipv4(address))
		return address->bytes[IP_MAPPED_OFFSET] == IN_LOOPBACKNET;
	return memcmp(address->bytes, &in6addr_loopback, sizeof(address->bytes)) == 0;
}

/* As with sockets, [::] stands for IPv4 too unless an IPv4 address has the same port. */
static bool covers_ipv4(const struct net_host *host, const struct endpoint *endpoint)
{
	for (unsigned i = 0; i < host->endpoint_count; i++)
		if (host->endpoints[i].port == endpoint->port &&
		    ip_is_ipv4(&host->endpoints[i].address))
			return false;
	return ip_is_unspecified(&endpoint->address);
}

static void add_rules(GArray *program, const struct net_host *host, bool tagged)
{
	for (unsigned i = 0; i < host->endpoint_count; i++) {
		const struct endpoint *endpoint = &host->endpoints[i];
		const struct endpoint any_ipv4 = {ip_from_ipv4(&(struct in_addr){INADDR_ANY}),
		                                  endpoint->port};

		/* A loopback address needs no key, so no frame from the wire may reach it. */
		if (!is_loopback(&endpoint->address))
			add_rule(program, &host->mac, endpoint, tagged);
		if (covers_ipv4(host, endpoint))
			add_rule(program, &host->mac, &any_ipv4, tagged);
	}
}

GArray *xdp_filter_assemble(const struct net_host *host, int socket_map)
{
	GArray *program = g_array_new(false, false, sizeof(struct bpf_insn));

	load(program, BPF_W, FRAME, CONTEXT, offsetof(struct xdp_md, data));
	load(program, BPF_W, FRAME_END, CONTEXT, offsetof(struct xdp_md, data_end));
	/* A 64-bit constant takes two instructions. */
	EMIT(program, .code = BPF_LD | BPF_DW, .dst_reg = SOCKET_MAP, .src_reg = BPF_PSEUDO_MAP_FD,
	     .imm = socket_map);
	EMIT(program, 0);
	add_rules(program, host, false);
	add_rules(program, host, true);
	EMIT(program, .code = BPF_ALU64 | BPF_MOV, .dst_reg = RESULT, .imm = XDP_PASS);
	EMIT(program, .code = BPF_JMP | BPF_EXIT);
	return program;
}
