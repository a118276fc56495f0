/* What the server around the API gives it: the things that commands act on, and their source. */
#pragma once

#include "sched/base/peaks.h"
#include "sched/config/cluster_options.h"
#include "sched/turn.h"

/* The control loop's own figures, for /v1/stats and /healthz. Counts are from its start. */
struct control_status {
	int64_t started; /* by g_get_monotonic_time() */
	struct commit_counts commits;
	struct histogram step_times; /* of each turn, without its waits for the store */
	struct peaks step_cpu;       /* the same in processor time; all in microseconds */
	uint64_t stalls;
	char *trouble;                   /* why nothing can be decided at present, or NULL */
	const struct etcd_figures *etcd; /* in a cluster */
};

/*
 * try_reload() has the settings read again, on another thread, and returns false until that is
 * done. So its caller repeats it in each turn, with the time that the reload was `asked` for, by
 * g_get_monotonic_time(). Then it hands them to the core, or sets the error and changes nothing.
 */
struct reloader {
	bool (*try_reload)(void *owner, int64_t asked, struct core *core, GError **error);
	void *owner;
	const _Atomic bool *is_refused; /* whether the latest reload was; may be NULL */
	/* The settings in force as a description's `state`, for the audit trail; may be NULL. */
	json_t *(*describe)(void *owner);
};

/* In that description, a certificate's setting with this after it has a pair of Unix times. */
#define VALIDITY_SUFFIX ".validity"

/* What the audit trail names as the cause of a reload by that signal. */
#define RELOAD_SIGNAL "SIGHUP"

/* What only a node of a cluster can tell. These run on its main thread. */
struct node_queries {
	json_t *(*describe_cluster)(void *owner);
	/* Fails if the leader's settings differ from this node's. It is asked after a reload. */
	bool (*check_settings_agree)(void *owner, GError **error);
	/* While it is drained: how many holders still turn to it. -1 until they are counted. */
	int64_t (*count_holders)(void *owner);
	void *owner;
};

/* The cluster's secret, as the leader's control thread has it. */
struct secret_keeper {
	bool (*rotate)(void *owner, GError **error);
	json_t *(*name)(void *owner); /* a text that tells secrets apart */
	void *owner;
};

/* The node that leads a cluster runs two APIs: an API_NODE, and an API_LEADER behind it. */
enum api_kind {
	API_SINGLE_SERVER, /* has a port and a core */
	API_NODE,          /* has a port, and forwards whatever needs a core */
	API_LEADER,        /* has a core, and takes the commands that nodes forward */
};

struct api_context {
	enum api_kind kind;
	struct core *core; /* unless API_NODE */
	struct shm *shm;   /* the workers' own, with their counters */
	const struct control_status *status;
	struct reloader reloader;
	struct node_queries node;    /* with API_NODE */
	struct secret_keeper secret; /* with API_LEADER */
	/* The audit trail's entries that were made while there was no core to take them. */
	GQueue *unrecorded;
};

/* During trouble the core may hold what is not stored yet, which no response may show. */
static inline bool context_may_read_core(const struct api_context *context)
{
	return context->kind != API_NODE && context->status->trouble == NULL;
}

struct command;

/* Where commands come from and go back to: the HTTP thread, or the leader's links. */
struct command_source {
	/* Moves the commands that have arrived to the end of `commands`. */
	void (*take)(void *owner, GQueue *commands);
	/* Takes back a command whose status and response are set, and sees that it is freed. */
	void (*give_back)(void *owner, struct command *command);
	bool (*client_left)(const struct command *command);
	/* After this call no more commands arrive, and those given back are refusals. */
	void (*close)(void *owner);
	int descriptor; /* readable while there is something to take */
	void *owner;
};
