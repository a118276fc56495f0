/*
 * A cluster of three nodes in one thread and in virtual time, in the world of tests/system. Each
 * node is the product from node.c down, with a coroutine for each of its threads. The linker's
 * --wrap gives it this folder's clock, threads, descriptors, sockets and etcd, so it needs no hook.
 * All that happens follows from one seed.
 *
 * Times are microseconds of true time, unless they are said to be on a process's clock.
 */
#pragma once

#include "sched/cluster/node.h"
#include "tests/cluster/etcd_model.h"
#include "tests/system/world.h"

#define MS INT64_C(1000)
#define FOREVER (INT64_MAX / 4096)

/* The nodes are the first hosts, and the members of etcd the rest. */
#define NODES 3
#define MEMBERS 3
#define HOSTS (NODES + MEMBERS)

#define PREFIX "/muster/seeds/"

/* What a run went through, besides `enum sight`. A run of many seeds must have met each. */
#define EACH_FAULT(X)                                                                             \
	X(CRASH), X(POWER_LOSS), X(CRASH_OF_LEADER), X(CRASH_IN_COMMIT), X(HANDOVER), X(PAUSE),   \
		X(STOPPED_CLOCK), X(STALL), X(SKEWED_CLOCK), X(CLOCK_RACE), X(ISOLATION),         \
		X(PARTITION), X(ONE_WAY_PARTITION), X(CUT_FROM_ETCD), X(ONE_WAY_CUT_FROM_ETCD),   \
		X(LINK_RESET), X(LINK_TIMEOUT), X(LATE_BYTES), X(MEMBER_DOWN), X(NO_QUORUM),      \
		X(LOST_REQUEST), X(LOST_REPLY_TO_COMMIT), X(LATE_REQUEST), X(LATE_COMMIT_STORED), \
		X(LATE_COMMIT_REFUSED), X(TWO_LEADERS), X(DEPOSED_COMMIT), X(NEW_LEADER),         \
		X(ONLINE), X(OFFLINE), X(VERSION_1), X(VERSION_2), X(UPGRADE), X(RELOAD),         \
		X(DRAIN), X(SUBMISSION), X(REFUSED_SUBMISSION), X(AUDITED_NODE), X(RELAYED_PING), \
		X(CLEANING), X(STANDBY_BEHIND), X(COMPACTION), X(RESTORE), X(RESTORE_WITH_NEW_ID)

#define FAULT_CONSTANT(name) MET_##name

enum fault {
	EACH_FAULT(FAULT_CONSTANT),
	FAULTS,
};

/* A deliberate fault in the product, made from this side of the seams. */
enum defect {
	DEFECT_NONE,
	DEFECT_NO_FENCE,
	DEFECT_EARLY_ANSWER,
	DEFECT_STALE_STANDBY,
};

/* One term. */
struct leader {
	struct turn *turn;
	int64_t claimed_at;        /* when it became the log's writer */
	uint64_t commit_known;     /* the latest that its core follows from */
	uint64_t commit_published; /* the latest that it has published */
	bool may_repeat;    /* a restore has lost only a commit that it has not acknowledged */
	int64_t stepped_at; /* as in struct server */
	int64_t next_commands;
};

/* A phone's latest at one node, until the leader has heard of it. */
struct ping {
	uint64_t serial;
	int64_t heard; /* on the service clock */
	const struct socket *link;
	int64_t due; /* on the node's clock: a turn from then on has relayed it */
	bool is_relayed;
};

/* One run of musterd. */
struct process {
	struct cluster *cluster;
	unsigned host;
	GThread *main_thread;

	int64_t clock_offset;
	int64_t clock_rate; /* per thousand */
	int64_t paused_until;
	/* It has crashed. Its threads run on to free what they have, and reach nobody. */
	bool is_dead;
	bool is_old; /* it says that it speaks only version 1 */

	int interrupt; /* written after either flag is set */
	bool should_stop;
	bool should_reload;

	struct cluster_options options;
	struct shm *shm;
	struct node *node;
	struct answerer *answerers[WORKERS]; /* NULL unless the ports are open */
	bool workers_had_requests;           /* since the main thread's last nap */
	struct listener *listener;           /* of the API */
	struct socket *link_listener;
	struct socket *uplink; /* the latest */
	struct leader *leader; /* its latest term */
	uint64_t commit_audited;
	struct ping pings[PHONES];
};

struct host {
	struct process *process; /* NULL while none runs */
	int64_t down_until;
	bool is_old;
};

struct cluster {
	struct world *world;
	enum defect defect;
	int64_t now;
	int64_t election_ttl; /* milliseconds */

	struct host hosts[HOSTS];
	int64_t cut_until[HOSTS][HOSTS]; /* from one to another */
	GPtrArray *processes;            /* all that there have been */
	GPtrArray *leaders;              /* likewise */
	GPtrArray *sockets;              /* likewise */

	struct etcd_model *etcd;
	int64_t no_quorum_until;

	struct etcd_model *snapshot; /* or NULL */
	uint64_t snapshot_commit;    /* its last one, or 0 if none was ever taken */
	int64_t restored_at;         /* or 0 */

	/* What etcd's log holds. Commits are numbered from 1, which is the empty log. */
	GArray *commits; /* lost ones too */
	uint64_t last_commit;
	int64_t next_chunk;
	unsigned format;
	GHashTable *records;        /* each one's value by its key, both GBytes */
	struct leader *last_writer; /* or NULL */

	unsigned submissions;
	unsigned lost_submissions; /* those up to this came before a restore */
	int races_left;            /* so many turns move the service clock far ahead */
	bool is_at_rest;
	unsigned met[FAULTS];
};

static inline bool reaches(const struct cluster *cluster, unsigned from, unsigned to)
{
	return from == to || cluster->now >= cluster->cut_until[from][to];
}

/* threads.c */
typedef bool condition(const void *subject);

void threads_init(struct cluster *cluster);
void threads_free(void); /* all must have been joined */
void threads_run_until(int64_t time);
GThread *thread_start(struct process *process, const char *name, GThreadFunc run, void *argument);
bool thread_has_ended(const void *thread);
bool on_main_thread(void);

/* Whose code runs. The test names one to call into it from outside its threads. */
struct process *this_process(void);
void enter_process(struct process *process);

/* Lets the other threads run until the condition holds, if there is one, or for so long on the
 * process's clock. Returns whether it holds. */
bool thread_wait(condition *holds, const void *subject, int64_t length);

/* The same for a loop that polls. A short nap runs long, or such loops would be most of the work.
 */
bool thread_nap(condition *holds, const void *subject, int64_t length);

/* Conditions are looked at again at that time, after the call if there is one. */
void call_at(int64_t time, void (*call)(void *argument), void *argument);

/* descriptors.c. This is the first member of each kind, and `close` frees that. */
struct descriptor {
	condition *is_readable;
	void (*close)(void *descriptor);
};

void descriptors_init(void);
void descriptors_free(void); /* all must have been closed */
int descriptor_add(struct descriptor *descriptor);
void *descriptor_find(int number);

/* sockets.c */
void sockets_reset(struct process *process);
void socket_reset(struct socket *socket);
void socket_free(void *socket);

/* The term at the other end of an uplink. NULL unless that is open at both ends. */
const struct leader *socket_leader(const struct socket *socket);

/* Of an open one: whether it has read all that its peer has sent, and the reverse. */
bool socket_has_read_all(const struct socket *socket);
bool socket_has_delivered(const struct socket *socket);

/* process.c */
void process_start(struct cluster *cluster, unsigned host);
void process_stop(struct process *process);
void process_crash(struct process *process);
void process_reload(struct process *process);
void process_run_workers(struct process *process);

/* clients.c */
void client_submit(struct process *process);

/* commits.c */
void commits_init(struct cluster *cluster);
void commits_go_back(struct cluster *cluster, uint64_t commit);
GBytes *read_chunk(const struct cluster *cluster, int64_t number);

/* Enters in the ledger whatever a request of that term has added to etcd's log, and returns whether
 * it has. */
bool commits_follow(struct cluster *cluster, struct leader *writer);

/* heartbeats.c. The first follows a run of the workers. */
void heartbeats_note(struct process *process);
void heartbeats_after_node_turn(struct process *process);
void heartbeats_after_leader_turn(struct cluster *cluster, const struct leader *leader);

/* leaders.c */
void audit_node(struct process *process);

/* restores.c */
void restores_step(struct cluster *cluster);

/* faults.c */
int64_t draw_end(struct cluster *cluster);
void stop_member(struct cluster *cluster, unsigned member, int64_t until);
struct cluster *cluster_create(unsigned seed, enum defect defect);
void cluster_step(struct cluster *cluster);
void cluster_destroy(struct cluster *cluster);
void strike_in_commit(struct process *process);
