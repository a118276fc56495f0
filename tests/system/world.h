/*
 * A whole deployment in one thread and in virtual time: the real control loop and core, the real
 * answering code and the real libmuster, over a network and a disk that misbehave. All that happens
 * follows from one seed.
 */
#pragma once

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/answer/answer.h"
#include "dataplane/wire/auth.h"
#include "sched/control.h"
#include "tools/emulator/emulated_device.h"

#define SECOND INT64_C(1000)
#define WORKERS 2

/* The reserves join after the storm, so that a round that the others have all failed can fill. */
#define REGULARS 16
#define PHONES 32

/* One regular always lies. In some worlds, those just below it are each unruly in another way until
 * the storm is over. */
#define LIAR 15

struct phone {
	unsigned number;
	struct muster_session session;
	struct muster_profile *profile;
	struct emulated_device device;
	struct device_key key;
	uint8_t host; /* its address */
	int64_t away_until;
	uint64_t pinged; /* in a cluster: the lease that a worker has just told it lives, or 0 */
};

struct packet {
	int64_t arrives;
	bool is_reply;
	uint8_t phone;
	uint8_t host;
	uint8_t worker;
	uint16_t size;
	uint8_t bytes[WIRE_PAYLOAD_MAX];
};

/* Of the commit thread, as the control thread would find it. */
enum commit_stage {
	COMMIT_NONE,
	COMMIT_BEGUN,
	COMMIT_TRIED,
};

struct server {
	struct settings settings;
	struct shm *shm; /* NULL while it is down */
	struct control *control;
	struct turn *turn;
	struct core *core;
	struct answerer *answerers[WORKERS];
	enum commit_stage commit_stage;
	/* It has crashed within a turn, which runs to its end unseen by the disk and the phones. */
	bool is_dead;
	uint32_t tick_stages; /* as slices_unfinished() gives them */
	int64_t stepped_at;   /* the core's time at its last step */
	int64_t clock_offset;
	int64_t down_until;
	int64_t stalled_until;
	int64_t worker_stalled_until[WORKERS];
};

struct disk {
	struct store store;
	GTree *rows;
	int64_t failing_until;
	bool behind; /* the last commit failed */
};

/* What a run went through. A run of many seeds must have seen each. */
enum sight {
	SAW_LOSS,
	SAW_REPEAT,
	SAW_LATE_PACKET,
	SAW_FAILED_COMMIT,
	SAW_UNKNOWN_COMMIT,
	SAW_CRASH,
	SAW_OVERLAP,
	SAW_OVERLAP_OF_FAILED_COMMIT,
	SAW_CRASH_BEFORE_WRITE,
	SAW_CRASH_AFTER_WRITE,
	SAW_CRASH_IN_CUT_OFF,
	SAW_CRASH_IN_TOMBSTONES,
	SAW_CRASH_IN_ROUND_PRUNING,
	SAW_CRASH_IN_JOB_PRUNING,
	SAW_CRASH_IN_SHEDDING,
	SAW_CRASH_IN_TIMEOUTS,
	SAW_CRASH_IN_RELOAD,
	SAW_CRASH_WITH_FORMER_ATTRIBUTES,
	SAW_CRASH_IN_RANKING,
	SAW_CRASH_IN_PLANNING,
	SAW_CRASH_IN_BINDING,
	SAW_CRASH_IN_ALLOTMENTS,
	SAW_SEAT_SET_ASIDE,
	SAW_PREEMPTION,
	SAW_FORMAT_RAISED,
	SAW_RELOAD,
	SAW_HOLD,
	SAW_REPORT,
	SAW_RESUMED_TASK,
	SAW_REFILLED_SEAT,
	SAW_EXPIRY,
	SAW_SILENCE,
	SAW_DONE_ROUND,
	SAW_OWN_PAYLOAD,
	SAW_RESULT,
	SAW_SEALED_REPLY,
	SAW_REFUSAL,
	SAW_UPDATE,
	SAW_PAUSE,
	SAW_DELETION,
	SAW_LAST_PARTICIPATION,
	SIGHTS,
};

struct world {
	GRand *random;
	/* Then `server` has only the settings, and the core that is being commanded or audited. */
	bool is_cluster;
	bool stormy;
	bool gangs;
	bool unruly;
	bool keeps_old_format;        /* as a cluster does, until its last node is upgraded */
	struct fleet_keys fleet_keys; /* none in half of the seeds */
	int64_t now;

	/* A store that is put back to a snapshot may lose or undo the leases below this serial.
	 * While it has two histories, some workers still answer from the lost one. */
	uint64_t lost_serial;
	bool has_two_histories;

	unsigned workers; /* of all servers together */
	bool is_sticky;   /* a phone's address decides which of them gets its packets */

	/* Per thousand packets. */
	int loss;
	int repeats;
	int delays;

	struct server server;
	struct disk disk;
	struct ledger *ledger;
	struct behaviour behaviour;
	struct phone phones[PHONES];
	GPtrArray *packets; /* in flight */
	unsigned jobs_submitted;

	uint64_t digest; /* of every packet and its time */
	unsigned sights[SIGHTS];
};

#define require(rule) ((rule) ? (void)0 : broken(#rule, __FILE__, __LINE__))
_Noreturn void broken(const char *rule, const char *file, int line);

G_GNUC_PRINTF(2, 3) void tell(const struct world *world, const char *format, ...);

/* From 0 to count - 1. */
static inline int draw(struct world *world, int count)
{
	return g_rand_int_range(world->random, 0, count);
}

/* True once in so many times, and never after the storm. */
static inline bool mishap(struct world *world, int times)
{
	return world->stormy && draw(world, times) == 0;
}

/* Whether workers may still be answering from a commit before the one that is stored. */
static inline bool workers_may_lag(const struct world *world)
{
	return world->is_cluster || world->disk.behind ||
	       world->server.commit_stage == COMMIT_TRIED;
}

static inline int64_t server_now(const struct world *world)
{
	return world->now + world->server.clock_offset;
}

/* The whole machine is suspended, for longer than tombstones are kept, or jobs. */
static inline int64_t draw_suspension(struct world *world)
{
	return draw(world, 2) == 0 ? 65 * SECOND : 95 * SECOND;
}

/* For the linker's --wrap. It gives a replacement its original's type, so that the compiler sees
 * when that changes. */
#define WRAPS(name) __typeof__(name) __real_##name, __wrap_##name
#define UNUSED G_GNUC_UNUSED

#define DRAW_FROM(world, choices) ((choices)[draw(world, G_N_ELEMENTS(choices))])

/* world.c */
struct world *world_create(unsigned seed);
void world_destroy(struct world *world);
void world_calm(struct world *world);

/* A program's main(). Each seed is a test, with its number as the state: the `usual` first ones, or
 * those in MUSTER_SEEDS=FIRST-LAST. A single seed prints all that happens. A run of at least the
 * usual number ends with the tests `of_many`. */
int seeds_test(CMUnitTestFunction run_seed, unsigned usual, const struct CMUnitTest *of_many,
               size_t count);

/* settings.c. Both set the server's settings. */
void settings_begin(struct world *world);
void settings_draw(struct world *world);

/* worker.c. Returns whether any request has come. `now` is on the service clock. */
bool worker_answer(struct world *world, struct answerer *answerer, unsigned worker, int64_t now);

/* server.c */
void server_init(struct world *world);
void server_step(struct world *world);
void server_stop(struct world *world);
/* Lets a moment of the commit pass, in which workers answer. Returns whether it has ended. */
bool server_await_commit(struct world *world);

/* slices.c */
void slices_draw(struct world *world);
/* The sliced tasks that have begun and not ended: for each, the bit of its SAW_CRASH_IN. */
uint32_t slices_unfinished(const struct world *world);

/* disk.c */
void disk_init(struct world *world);

/* network.c. Taking gives the caller a packet that has arrived, to free; or NULL. */
void network_send(struct world *world, const struct packet *packet);
struct packet *network_take_reply(struct world *world);
struct packet *network_take_request(struct world *world, unsigned worker);

/* phones.c */
void phones_init(struct world *world);
void phones_step(struct world *world);
void phones_free(struct world *world);
/* VALUE_MISSING for an attribute that it lacks. */
double phone_value(unsigned number, const char *attribute);
enum conduct phone_conduct(const struct world *world, unsigned number); /* in the storm */

/* owner.c. Runs where the API's commands would. */
void owner_act(struct world *world);

/* audit.c */
void audit_reply(struct world *world, const struct packet *packet, uint8_t request_type,
                 uint64_t named_lease);
void audit_table(const struct world *world, const struct shm *shm);
void audit_shown(struct world *world);
void audit_server(struct world *world);

/* series.c: what owners do with series. */
void series_draw_keys(struct world *world, GString *keys);
void series_look_after(struct world *world);

/* Whether the job's limits may leave it too few devices to finish. */
bool series_may_starve(const struct job_spec *spec);
