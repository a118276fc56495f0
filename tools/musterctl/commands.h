/* musterctl's commands. Each prints its result, or sets the error and returns false. */
#pragma once

#include "tools/musterctl/client.h"
#include "tools/musterctl/options.h"

struct invocation {
	struct client *client;
	const char *const *options; /* by enum option */
	char **arguments;           /* the words after the command's own; NULL ends them */
	bool json;
};

struct command {
	const char *group; /* NULL for a command of one word */
	const char *name;
	const char *arguments; /* for the help, and to count them: "JOB SEAT", or "FILE..." */
	unsigned options;      /* TAKES() bits, besides the common ones */
	bool (*run)(const struct invocation *call, GError **error);
	const char *summary;
};

/* The last has no name. */
extern const struct command commands[];

/* submit.c */
bool job_submit(const struct invocation *call, GError **error);

/* jobs.c */
bool job_list(const struct invocation *call, GError **error);
bool job_show(const struct invocation *call, GError **error);
bool job_finish(const struct invocation *call, GError **error);
bool job_explain(const struct invocation *call, GError **error);
bool job_key(const struct invocation *call, GError **error);

/* rounds.c */
bool round_open(const struct invocation *call, GError **error);
bool round_resize(const struct invocation *call, GError **error);
bool round_seal(const struct invocation *call, GError **error);
bool round_end(const struct invocation *call, GError **error);
bool round_show(const struct invocation *call, GError **error);
bool round_wait(const struct invocation *call, GError **error);
bool round_follow(const struct invocation *call, GError **error);
bool round_seats(const struct invocation *call, GError **error);
bool round_confirm(const struct invocation *call, GError **error);
bool round_list(const struct invocation *call, GError **error);

/* keys.c */
bool key_new(const struct invocation *call, GError **error);
bool key_device(const struct invocation *call, GError **error);
bool key_revoke(const struct invocation *call, GError **error);
bool key_reinstate(const struct invocation *call, GError **error);
bool key_revoked(const struct invocation *call, GError **error);

/* server.c */
bool server_plan(const struct invocation *call, GError **error);
bool server_cluster(const struct invocation *call, GError **error);
bool server_stats(const struct invocation *call, GError **error);
bool server_supply(const struct invocation *call, GError **error);
bool server_reload(const struct invocation *call, GError **error);

/* backup.c */
bool server_backup(const struct invocation *call, GError **error);

/* top.c */
bool server_top(const struct invocation *call, GError **error);

/* token.c */
bool token_new(const struct invocation *call, GError **error);

/* trace.c */
bool trace_record(const struct invocation *call, GError **error);

/* Takes over an answer, which is NULL after an error, and prints it as JSON or through `print`. */
bool show_answer(const struct invocation *call, json_t *answer, void (*print)(json_t *answer));
