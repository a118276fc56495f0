/* What travels on the rings between a worker and the control thread. */
#pragma once

#include <stdalign.h>

#include "shm/types/device.h"
#include "shm/types/lease.h"

/* What the worker needs to address and frame its reply. The control thread only copies it. */
struct origin {
	alignas(8) uint8_t bytes[112];
};

enum event_kind {
	EVENT_ACCEPT,
	EVENT_REPORT,
	EVENT_LEAVE,
	/* In offline mode, the device passed over its binding or no longer fits it. This is the one
	 * kind of event that gets no answer. */
	EVENT_DECLINE,
};

/* A request that passed the worker's checks: its ticket is good, or its lease was live. */
struct event {
	enum event_kind kind;
	struct device_id device;
	struct device_address address;
	union {
		struct {
			uint32_t job;
			uint32_t round;
			uint16_t turn;
			bool can_wait; /* offline: if it is refused, it can be bound to another job
			                */
			uint32_t offer_age_ms;
			uint32_t attribute_list; /* the id of the list that `profile` follows */
			struct device_profile profile;
		} accept;
		struct {
			struct lease_token lease;
			bool failed;
			uint32_t took_ms;
			uint32_t stay_ms;
			uint16_t result_size;
			uint8_t result[REPORT_RESULT_MAX];
		} report;
		struct {
			struct lease_token lease; /* serial 0: it gives up no lease, only waiting */
		} leave;
		struct {
			uint64_t serial;
			bool unwilling; /* by its private constraint, not by changed attributes */
		} decline;
	};
	struct origin origin;
};

enum outcome {
	OUTCOME_SEATED, /* ASSIGN or HOLD, as the device table says by then */
	OUTCOME_OK,
	OUTCOME_GONE,
	OUTCOME_BUSY, /* nothing was decided: WAIT, and the device asks again */
};

/* The reply to an event. The control thread sends it only after committing and publishing. */
struct answer {
	enum outcome outcome;
	enum gone_reason reason;
	uint64_t serial; /* OUTCOME_SEATED: the lease */
	float speed;     /* OUTCOME_OK to a report: the device's speed, or 0 */
	struct origin origin;
};

/* A check-in by a device in the supply sample; or a spot check, which is one picked at random from
 * those of all devices, and has no profile. */
struct sighting {
	struct device_id id;
	uint64_t hash; /* device_hash() of its id */
	int64_t time;
	uint32_t attribute_list;
	struct device_address address;

	/* 0 unless it is a spot check, which stands for so many check-ins. */
	uint32_t stands_for;
	uint32_t told_ms; /* the reply's delay; 0 if it has none, or the device followed a cursor */
	/* Offers are picked apart from check-ins, and each stands for itself alone. The device owes
	 * an ACCEPT, since `job`, the last that it was offered, has no private constraint. */
	bool is_offered;
	uint32_t job;

	struct device_profile profile;
};
