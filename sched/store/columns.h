/*
 * The fields of each kind of record, described once for every store. Changing a table changes the
 * stored format of both SQLite and etcd, and so needs a migration in each.
 */
#pragma once

#include "sched/core/model/records.h"
#include "sched/store/codec.h"

/* Holds one record of any kind while a store reads it. */
struct row {
	union {
		struct server_record server;
		struct job_record job;
		struct round_record round;
		struct lease_record lease;
		struct revocation_record revocation;
		struct attributes_record attributes;
		struct series_record series;
		struct participants_record participants;
		struct briefing_record briefing;
		struct input_record input;
		struct audit_record audit;
	};
	double values[LEASE_VALUES_MAX]; /* what lease.values points to */
};

enum column_type {
	COLUMN_INTEGER, /* unsigned if narrower than 64 bits; else its bits are kept as they are */
	COLUMN_REAL,
	COLUMN_BYTES,
	COLUMN_BLOB,   /* once loaded, it points into what the store has read */
	COLUMN_NAMES,  /* an attribute list, as "ram,app:version" */
	COLUMN_NAME,   /* of a job, a tenant or a series, or empty */
	COLUMN_SPEC,   /* JSON */
	COLUMN_VALUES, /* a lease's attributes, as little-endian binary64 */
	COLUMN_PARTICIPANTS,
};

struct column {
	const char *name;
	enum column_type type;
	/* Late columns end a table. Those that are zero are not packed, so a record that uses none
	 * has the bytes of the format before them. */
	bool is_late;
	size_t offset;
	size_t size;
	uint64_t most; /* the highest value that may be loaded; 0: whatever fits the field */
};

struct table {
	const char *name;
	const char *key;            /* the columns of its primary key, in SQL */
	const char *key_parameters; /* what a DELETE compares them with */
	const struct column *columns;
	int column_count;
	/* SQLite has all but the first column packed in one, `details`, which is far quicker. */
	bool is_packed;
};

extern const struct table record_tables[RECORD_KINDS];

/* For COLUMN_INTEGER. Setting refuses a value that is out of range, as a damaged store may have. */
uint64_t column_integer(const struct column *column, const void *record);
bool column_set_integer(const struct column *column, struct row *row, uint64_t value,
                        GError **error);

/* For COLUMN_BLOB. */
static inline struct blob *column_blob(const struct column *column, const void *record)
{
	return (struct blob *)(void *)((const uint8_t *)record + column->offset);
}

/* For COLUMN_NAMES, COLUMN_NAME and COLUMN_SPEC. The text is a new string. */
char *column_text(const struct column *column, const void *record);
bool column_set_text(const struct column *column, struct row *row, const char *text,
                     GError **error);

/* The cluster's link has them in the same form. */
void code_participant(struct codec *codec, struct participant *participant);

/* Frees what a row has allocated, if it was zeroed and then turned out to be damaged. */
void row_discard(enum record_kind kind, struct row *row);

/* A record's fields as bytes, from the column `first` on. Unpacking returns the column that is cut
 * short or out of range, with the error set, or else NULL. */
void columns_pack(const struct table *table, int first, const void *record, struct codec *codec);
const struct column *columns_unpack(const struct table *table, int first, struct row *row,
                                    struct codec *codec, GError **error);
