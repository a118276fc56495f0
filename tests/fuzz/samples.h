/* A well-formed datagram of each type, for the targets to start from. */
#pragma once

#include "dataplane/wire/auth.h"
#include "dataplane/wire/request.h"

struct sample_datagram {
	size_t size;
	uint8_t bytes[WIRE_PAYLOAD_MAX];
};

/* Every sample is from or for this device. */
extern const struct device_id sample_device;

struct sample_datagram sample_request(enum wire_type type, uint32_t attribute_list);
struct sample_datagram sample_reply(enum wire_type type);

/* These follow TYPED_LIST. */
struct sample_datagram sample_typed_checkin(void);
struct sample_datagram sample_typed_retry(void);

struct fleet_key sample_fleet_key(void);
struct device_key sample_key(const struct device_id *device);

/* Each seals a datagram as its sender would, if its body size is true and there is room. */
bool sample_seal_request(struct sample_datagram *request, bool encrypts);
bool sample_seal_reply(struct sample_datagram *reply, const struct device_key *key, bool encrypts);

/* A copy with nothing behind it, so that ASan sees any read past its end. Free it. */
uint8_t *exact_copy(const uint8_t *data, size_t size);
