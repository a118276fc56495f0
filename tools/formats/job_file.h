/* Job files: YAML or JSON, with one job, a list, or several documents of either. */
#pragma once

#include "sched/spec/job_spec.h"

struct job_entry {
	struct job_spec *spec;
	json_t *extras; /* what it gave for the batch's extra keys */
	char *path;
	size_t line;
	size_t constraint_line; /* of public_constraint, which only a server can judge */
};

/* The jobs of any number of files. */
struct job_batch {
	GPtrArray *entries;  /* struct job_entry, in the order read */
	GHashTable *by_name; /* the same entries */
	GPtrArray *warnings; /* a line for each unknown key that was ignored */
	bool ignore_unknown;
	/* Keys that the caller reads itself, ending with NULL. Or NULL. */
	const char *const *extra_keys;
};

struct job_batch *job_batch_new(bool ignore_unknown);
void job_batch_free(struct job_batch *batch);

/*
 * Adds a file's jobs. One with no name takes the file's, or NAME-1, NAME-2... by their places if
 * there are several such. An error names the file, line and key.
 */
bool job_batch_read(struct job_batch *batch, const char *path, GError **error);
