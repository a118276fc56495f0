/* Builds one check-in for each row of the fleet, and patches the id, serial and MAC into copies. */
#include "tools/gen/checkins.h"

#include "dataplane/net/checksum.h"
#include "dataplane/wire/auth.h"
#include "dataplane/wire/request.h"

/* Datagrams are copied in whole pieces of this size, which divides WIRE_PAYLOAD_MAX. */
#define PIECE 16

void checkins_init(struct checkins *checkins, const struct fleet_file *fleet,
                   const struct options *options)
{
	*checkins = (struct checkins){
		.fleet = fleet,
		.fleet_key = options->fleet_key.number != 0 ? &options->fleet_key : NULL,
		.encrypts = options->encrypts,
		.seed = options->seed,
		.device_count = options->count,
		.row_count = MIN(fleet->row_count, options->count),
	};
}

void checkins_clear(struct checkins *checkins)
{
	g_clear_pointer(&checkins->datagrams, g_free);
	g_clear_pointer(&checkins->sums, g_free);
}

/* The most values that any row sends. */
static size_t count_values(const struct checkins *checkins, const struct attribute_list *list)
{
	double values[WIRE_VALUES_MAX];
	size_t most = list->count;
	bool has_tags = memchr(list->types, ATTRIBUTE_TAGS, list->count) != NULL;

	for (size_t row = 0; has_tags && row < checkins->row_count; row++) {
		size_t count = fleet_sent_values(checkins->fleet, row, list, values);

		most = MAX(most, count);
	}
	return most;
}

/* With 0 for the serial and the device. A row with fewer tags than others makes up for them with
 * NaN, so that all check-ins have one size. */
static size_t write_row(const struct fleet_file *fleet, size_t row,
                        const struct attribute_list *list, size_t value_count, size_t pad_to,
                        uint8_t *datagram)
{
	double values[WIRE_VALUES_MAX];
	const struct wire_request request = {
		.header = {.type = WIRE_CHECKIN, .flags = WIRE_FLAG_TYPES},
		.profile = {.attribute_list = list->id,
	                    .value_count = value_count,
	                    .values = values},
		.checkin.stay_ms = STAY_UNLIMITED,
	};

	for (size_t i = fleet_sent_values(fleet, row, list, values); i < value_count; i++)
		values[i] = NAN;
	return wire_request_write(&request, pad_to, datagram);
}

void checkins_build(struct checkins *checkins, const struct attribute_list *list, size_t pad_to)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	size_t value_count = count_values(checkins, list);

	checkins_clear(checkins);
	checkins->signed_size = write_row(checkins->fleet, 0, list, value_count, 0, datagram);
	pad_to = MAX(pad_to, checkins->signed_size +
	                             (checkins->fleet_key != NULL ? WIRE_MAC_SIZE : 0) +
	                             (checkins->encrypts ? WIRE_CIPHER_SIZE : 0));
	checkins->size = MIN(pad_to, WIRE_PAYLOAD_MAX);
	checkins->stride = (checkins->size + PIECE - 1) / PIECE * PIECE;
	checkins->datagrams = g_malloc0_n(checkins->row_count, checkins->stride);
	checkins->sums = g_new(uint16_t, checkins->row_count);
	for (size_t row = 0; row < checkins->row_count; row++) {
		write_row(checkins->fleet, row, list, value_count, pad_to, datagram);
		memcpy(checkins->datagrams + row * checkins->stride, datagram, checkins->size);
		checkins->sums[row] = checksum_fold(checksum_sum(datagram, checkins->size));
	}
}

static void write_next(struct checkins *checkins, struct packet *packet, uint32_t serial)
{
	const uint8_t *datagram = checkins->datagrams + checkins->next_row * checkins->stride;
	struct device_id id = fleet_device_id(checkins->seed, checkins->next_device);
	uint8_t *payload = packet->payload;
	struct wire_header *header = (struct wire_header *)payload;

	for (size_t at = 0; at < checkins->stride; at += PIECE)
		memcpy(payload + at, datagram + at, PIECE);
	header->serial = serial;
	header->device = id;
	packet->size = checkins->size;
	packet->sum =
		checksum_sum(id.bytes, sizeof(id)) + serial + checkins->sums[checkins->next_row];

	if (++checkins->next_row == checkins->row_count)
		checkins->next_row = 0;
	if (++checkins->next_device == checkins->device_count)
		checkins->next_device = checkins->next_row = 0;
}

static void sign(const struct checkins *checkins, struct packet *packets, size_t count)
{
	G_STATIC_ASSERT(TRANSPORT_BURST <= MAC_QUEUE_MAX);
	uint8_t keys[TRANSPORT_BURST][SIPHASH_KEY_SIZE];
	struct mac_queue batch;

	batch.used = 0;
	for (size_t i = 0; i < count; i++) {
		struct wire_header *header = (struct wire_header *)packets[i].payload;

		header->key = checkins->fleet_key->number;
		header->clock = checkins->clock;
		mac_queue_add(&batch, packets[i].payload, checkins->fleet_key, keys[i],
		              packets[i].payload + checkins->signed_size);
	}
	mac_queue_run(&batch);
	/* The key is the high byte of a word, and the MAC starts a word. */
	for (size_t i = 0; i < count; i++)
		packets[i].sum +=
			((uint64_t)checkins->fleet_key->number << 8) + checkins->clock +
			checksum_sum(packets[i].payload + checkins->signed_size, WIRE_MAC_SIZE);
}

static void encrypt_each(const struct checkins *checkins, struct packet *packets, size_t count)
{
	for (struct packet *packet = packets; packet < packets + count; packet++) {
		struct wire_header *header = (struct wire_header *)packet->payload;
		struct device_key key;

		header->clock = checkins->clock;
		device_key_derive(&key, checkins->fleet_key, &header->device);
		packet->size = wire_seal_request(packet->payload, packet->size, &key, true);
		packet->sum = checksum_sum(packet->payload, packet->size);
	}
}

void checkins_write(struct checkins *checkins, struct packet *packets, size_t count,
                    uint32_t serial)
{
	/* A copy, which stays in registers because no store to a packet can alias it. */
	struct checkins local = *checkins;

	for (size_t i = 0; i < count; i++)
		write_next(&local, &packets[i], serial + i);
	*checkins = local;
	if (checkins->encrypts)
		encrypt_each(checkins, packets, count);
	else if (checkins->fleet_key != NULL)
		sign(checkins, packets, count);
}

void checkins_seek(struct checkins *checkins, uint64_t device)
{
	checkins->next_device = device % checkins->device_count;
	checkins->next_row = checkins->next_device % checkins->row_count;
}
