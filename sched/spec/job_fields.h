/* The types that a job's keys have, for this folder alone: how each is read and written back. */
#pragma once

#include "sched/spec/job_spec.h"

struct job_field;

struct job_field_type {
	bool (*read)(const struct job_field *field, json_t *value, struct job_spec *spec,
	             GError **error);
	json_t *(*write)(const struct job_field *field, const struct job_spec *spec);
};

struct job_field {
	const char *key;
	const struct job_field_type *type;
	size_t offset; /* in struct job_spec */
	int64_t least;
	int64_t most; /* for text, in bytes */
};

#define JOB_FIELD_COUNT 25

/* Every key of a job, in the order that they are written in. */
extern const struct job_field job_fields[JOB_FIELD_COUNT];
