/*
 * What must survive a restart. The core's objects embed these, and a store keeps them as they are.
 * Times are on the service clock, and 0 means "not yet" or "never".
 */
#pragma once

#include "sched/spec/job_spec.h"
#include "shm/plan/plan.h"
#include "shm/types/lease.h"

/* Bytes that belong to another. */
struct blob {
	const void *bytes;
	size_t size;
};

struct server_record {
	int64_t clock;
	uint32_t next_job;
	uint64_t next_lease;
	uint8_t lease_key[TICKET_KEY_SIZE]; /* makes the secret half of each lease */
	uint32_t ticket_key_number;
	int64_t ticket_key_since;
	uint8_t ticket_keys[2][TICKET_KEY_SIZE];
	struct attribute_list attributes; /* the order of the values in stored leases */
	uint64_t last_audit;              /* the id of the newest entry that the trail has had */
};

/* Its key is `id`. */
struct job_record {
	uint32_t id;
	/* Only a command replaces it, and none runs during a commit, so a sealed record needs no
	 * copy. Its `paused` is always false: a device's report may pause the job at any time. */
	struct job_spec *spec;
	uint8_t key[JOB_KEY_SIZE];
	int64_t registered;
	int64_t finished;
	uint32_t rounds_opened;
	uint32_t rounds_done;
	uint64_t allocated_total; /* seats taken in the rounds that are done */
	int64_t waited;           /* time that its closed rounds spent short of devices */
	uint32_t series;          /* the id of the one that keeps its history, or 0 */
	int64_t paused;           /* since when */
	uint32_t failures;        /* devices, under max_failures, since it was last resumed */
	bool deleted;             /* it has no name any more, and only waits to be pruned */
	/* The rounds that closed by then get no tombstones back from a longer cooldown. */
	int64_t forgotten;
};

/* Stored: never renumber. */
enum round_state {
	ROUND_OPEN = 0,
	ROUND_DONE = 1,
	ROUND_FAILED = 2,
	ROUND_ENDED = 3,
};

/* Stored: never renumber. */
enum round_failure {
	FAILURE_NONE = 0,
	FAILURE_SCHED_TIMEOUT = 1,
	FAILURE_DEADLINE = 2,
	FAILURE_MAX_ATTEMPTS = 3,
};

/* Its key is (job, number). */
struct round_record {
	uint32_t job;
	uint32_t number;
	enum round_state state;
	enum round_failure failure;
	uint32_t demand;
	bool sealed;
	bool has_payloads; /* one for each seat */
	int64_t opened;
	int64_t quorum_met; /* when enough seats were taken, and `deadline` started */
	int64_t filled;     /* when all were, for the first time */
	int64_t closed;
	/* As it closed. An open round's counts come from its leases. */
	uint32_t allocated;
	uint32_t reported;
	uint32_t confirmed;
	uint32_t failed;
	uint32_t series_round; /* its number among the rounds of its job's series, or 0 */
	uint32_t seats;        /* 0 in the old format, where it follows from the job */
	bool owner_confirmed;  /* the job's `confirm`, unless `seats` is 0 */
	/* How long the running timeout, sched_timeout or deadline, stood still in pauses that are
	 * over. */
	int64_t paused_for;
};

/* A lease, or its tombstone. Its key is `token.serial`. Bindings are not stored. */
struct lease_record {
	struct lease_token token;
	struct device_id device;
	struct device_address address;
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt; /* from 1 */
	enum lease_state state;
	enum gone_reason reason;
	uint16_t turn; /* how many leases the device had in this round before */
	bool confirmed;
	bool is_set_aside; /* it was its seat's last attempt, under skip_failed */
	uint32_t took_ms;
	int64_t accepted;
	int64_t started;
	int64_t ended;
	double speed; /* as the device claimed it, or 0; once reported, as the report showed */
	uint32_t value_count;
	double *values; /* the device's public attributes, and then its tags */
	struct blob result;
};

/* A device that is shut out. It is its own key. */
struct revocation_record {
	struct device_id device;
};

/* The order of the values in the leases below `end_serial`, unless a record with a lower
 * `end_serial` covers them. Later leases have the server's order. Its key is `number`. */
struct attributes_record {
	uint32_t number;
	uint64_t end_serial;
	struct attribute_list attributes;
};

/* Its key is `id`, which is that of the job that began it. One without a name has the devices
 * that have failed a job: see series.c. */
struct series_record {
	uint32_t id;
	char tenant[JOB_NAME_MAX + 1];
	char name[JOB_NAME_MAX + 1];
	uint32_t rounds; /* that its jobs have opened */
	bool deleted;    /* its participants are being erased */
};

#define RECORD_PARTICIPANTS_MAX 16

/* The participants of a series from the position `number` x RECORD_PARTICIPANTS_MAX on. */
struct participants_record {
	uint64_t key; /* participants_key() */
	uint32_t count;
	struct participant each[RECORD_PARTICIPANTS_MAX];
};

static inline uint64_t participants_key(uint32_t series, uint32_t number)
{
	return (uint64_t)series << 32 | number;
}

/* One of the records that a round has several of. */
struct round_part {
	uint32_t job;
	uint32_t round;
	uint32_t number;
};

/* What the round's leases below `end_serial` were given, unless an earlier record covers them.
 * Later leases have what the round and its job say now. */
struct briefing_record {
	struct round_part key;
	uint64_t end_serial;
	int64_t exec_timeout;
	int64_t heartbeat_timeout;
	struct blob endpoint;
	struct blob payload;
};

/* A piece of a round's packed input. They are numbered from 0. */
struct input_record {
	struct round_part key;
	struct blob bytes;
};

/* Stored: never renumber. */
enum audit_actor {
	AUDIT_BY_ADMIN = 0,
	AUDIT_BY_TENANT = 1,
	AUDIT_BY_SERVER = 2, /* no request came: `token` says what did, such as SIGHUP */
};

/* Stored: never renumber. */
enum audit_subject {
	AUDIT_OF_SERVER = 0,
	AUDIT_OF_JOB = 1,
	AUDIT_OF_SERIES = 2,
	AUDIT_OF_DEVICE = 3,
	AUDIT_OF_NODE = 4,
};

#define AUDIT_SUBJECTS (AUDIT_OF_NODE + 1)

/* An entry of the audit trail. Its key is `id`. Its blobs are UTF-8, and may be empty. */
struct audit_record {
	uint64_t id;
	int64_t clock;
	int64_t time; /* on the wall clock, in milliseconds since 1970 */
	enum audit_actor actor;
	enum audit_subject subject_kind;
	bool is_routine;     /* of the kind that a program makes all day, such as opening a round */
	struct blob token;   /* its name */
	struct blob action;  /* such as "job.finish" */
	struct blob tenant;  /* whose part of the trail it is in; if empty, only admins see it */
	struct blob subject; /* the name of what was changed */
	struct blob details; /* a JSON object, with the entry's other keys */
};

/* Stored: never renumber. */
enum record_kind {
	RECORD_SERVER,
	RECORD_JOB,
	RECORD_ROUND,
	RECORD_LEASE,
	RECORD_REVOCATION,
	RECORD_ATTRIBUTES,
	RECORD_SERIES,
	RECORD_PARTICIPANTS,
	RECORD_BRIEFING,
	RECORD_INPUT,
	RECORD_AUDIT,
};

#define RECORD_KINDS (RECORD_AUDIT + 1)

static inline size_t record_size(enum record_kind kind)
{
	static const size_t sizes[RECORD_KINDS] = {
		[RECORD_SERVER] = sizeof(struct server_record),
		[RECORD_JOB] = sizeof(struct job_record),
		[RECORD_ROUND] = sizeof(struct round_record),
		[RECORD_LEASE] = sizeof(struct lease_record),
		[RECORD_REVOCATION] = sizeof(struct revocation_record),
		[RECORD_ATTRIBUTES] = sizeof(struct attributes_record),
		[RECORD_SERIES] = sizeof(struct series_record),
		[RECORD_PARTICIPANTS] = sizeof(struct participants_record),
		[RECORD_BRIEFING] = sizeof(struct briefing_record),
		[RECORD_INPUT] = sizeof(struct input_record),
		[RECORD_AUDIT] = sizeof(struct audit_record),
	};

	return sizes[kind];
}

/* A record to write over any with its key, or the key of one to erase. */
struct change {
	enum record_kind kind;
	bool erase;
	union {
		const struct server_record *server;
		const struct job_record *job;
		const struct round_record *round;
		const struct lease_record *lease;
		const struct revocation_record *revocation;
		const struct attributes_record *attributes;
		const struct series_record *series;
		const struct participants_record *participants;
		const struct briefing_record *briefing;
		const struct input_record *input;
		const struct round_part *part; /* either of those two begins with it */
		const struct audit_record *audit;
		struct {
			uint32_t job;            /* of a job or a round */
			uint32_t number;         /* of a round or of attributes, or a series' id */
			uint64_t serial;         /* of a lease; the key of participants or audit */
			struct device_id device; /* of a revocation */
			struct round_part part;  /* of a briefing or an input */
		} key;
	};
};
