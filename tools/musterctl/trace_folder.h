/* The folder that holds a trace, and its three files. No file that exists is ever written to. */
#pragma once

#include "tools/musterctl/trace_visits.h"

enum trace_file {
	TRACE_DEVICES,
	TRACE_JOBS,
	TRACE_SETTINGS,
	TRACE_FILES,
};

struct trace_folder {
	const char *path;
	bool is_new;
	bool is_saved;
	char *paths[TRACE_FILES];
	FILE *files[TRACE_FILES];
};

/* Makes the files at once, so that a long recording does not end with nowhere to go. */
bool trace_folder_open(struct trace_folder *folder, const char *path, GError **error);

bool trace_folder_save(struct trace_folder *folder, const struct visits *visits, json_t *jobs,
                       json_t *settings, GError **error);

/* Unless there was a save, takes back what opening made. Call it after an error too. */
void trace_folder_close(struct trace_folder *folder);

/* The muster-sim command, for a shell. The caller frees it. */
char *trace_folder_command(const struct trace_folder *folder);
