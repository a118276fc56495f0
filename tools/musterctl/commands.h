/* musterctl's commands. Each prints its result, or sets the error and returns false. */
#pragma once

#include "tools/musterctl/client.h"
#include "tools/musterctl/options.h"
#include "tools/musterctl/output.h"

struct invocation {
	const char *name;           /* the command's last word */
	struct client *client;      /* NULL for a device's command */
	const char *const *options; /* as in struct command_line */
	GArray *const *repeats;
	char **arguments; /* the words after the command's own; NULL ends them */
	bool json;
};

/* These two take over an answer, which is NULL after an error. With --json they print it as that.
 */
bool show_answer(const struct invocation *call, json_t *answer, void (*print)(json_t *answer));
bool show_sentence(const struct invocation *call, json_t *answer, const char *sentence);

/* Fetches every page at `path`, and prints the lists under `key` as one table. */
bool show_pages(const struct invocation *call, const char *path, const char *key,
                const struct table_column *columns, GError **error);

/* `name` is that of the option or the argument, for an error. */
bool read_integer(const char *name, const char *text, int64_t least, int64_t most, int64_t *integer,
                  GError **error);

/* Leaves `milliseconds` as it is if the option was not given. */
bool option_time(const struct invocation *call, enum option_id option, int64_t *milliseconds,
                 GError **error);

/* The option if it was given, else the environment's variable unless that is empty, else NULL. */
const char *option_or_variable(const struct invocation *call, enum option_id option,
                               const char *variable);

/* Puts "SOURCE: " before an error that is set already, and returns false. */
bool blame_source(const char *source, GError **error);

/* jobs.c */
bool job_submit(const struct invocation *call, GError **error);
bool job_apply(const struct invocation *call, GError **error);
bool job_update(const struct invocation *call, GError **error);
bool job_pause(const struct invocation *call, GError **error);
bool job_resume(const struct invocation *call, GError **error);
bool job_delete(const struct invocation *call, GError **error);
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

/* series.c */
bool job_participants(const struct invocation *call, GError **error);
bool series_show(const struct invocation *call, GError **error);
bool series_participants(const struct invocation *call, GError **error);
bool series_forget(const struct invocation *call, GError **error);

/* keys.c */
bool key_new(const struct invocation *call, GError **error);
bool key_show(const struct invocation *call, GError **error);
bool key_device(const struct invocation *call, GError **error);
bool key_revoke(const struct invocation *call, GError **error);
bool key_reinstate(const struct invocation *call, GError **error);
bool key_revoked(const struct invocation *call, GError **error);
bool job_rotate_key(const struct invocation *call, GError **error);
bool token_new(const struct invocation *call, GError **error);

/* server.c */
bool server_plan(const struct invocation *call, GError **error);
bool server_cluster(const struct invocation *call, GError **error);
bool server_rotate_secret(const struct invocation *call, GError **error);
bool server_stats(const struct invocation *call, GError **error);
bool server_supply(const struct invocation *call, GError **error);
bool server_reload(const struct invocation *call, GError **error);
bool server_backup(const struct invocation *call, GError **error);

/* drain.c */
bool server_drain(const struct invocation *call, GError **error);
bool server_undrain(const struct invocation *call, GError **error);

/* audit.c */
bool server_audit(const struct invocation *call, GError **error);

/* offenders.c */
bool server_offenders(const struct invocation *call, GError **error);

/* What one line of the list says that its device did. The caller frees it. */
char *offence_describe(json_t *offender);

/* top.c */
bool server_top(const struct invocation *call, GError **error);

/* trace.c */
bool trace_record(const struct invocation *call, GError **error);

/* device.c */
bool device_show(const struct invocation *call, GError **error);
bool device_send(const struct invocation *call, GError **error);
bool device_join(const struct invocation *call, GError **error);
