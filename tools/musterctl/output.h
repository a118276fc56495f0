/* Prints the API's JSON for people or for programs. Text from it never reaches a terminal raw. */
#pragma once

#include "tools/musterctl/members.h"

void output_json(json_t *value, bool one_line);

/* A line for each key, with the values aligned and inner objects indented. Nulls are left out. */
void output_record(json_t *object);

/* One line on standard error. */
void output_complaint(const char *kind, const char *message);

/* The value at a path, as text for people; "-" if there is none. The caller frees it. */
char *output_text(json_t *object, const char *path);

/* Such as "{name} is {round.state}", with that text for each path in braces. The first returns it,
 * for the caller to free, and the second prints it. */
char *output_fill(json_t *object, const char *sentence);
void output_sentence(json_t *object, const char *sentence);

/* Such as "[####++....] 40/100 reported, 20 running". The caller frees it. */
char *output_progress(json_t *round);

enum column_layout {
	ALIGN_LEFT = 0,
	ALIGN_RIGHT = 1,
	IF_ANY = 2, /* the column is left out if every row has null or 0 there */
};

struct table_column {
	const char *heading;
	const char *path; /* as for member_at() */
	unsigned layout;  /* of enum column_layout */
};

/*
 * A list of objects, printed as aligned columns or as one JSON value. It keeps only text, so that
 * ten million seats fit in memory.
 */
struct table;

/* `key` is what the API calls the list, such as "jobs". The last column has no heading. */
struct table *table_create(const char *key, const struct table_column *columns, bool json);
void table_destroy(struct table *table);

void table_add(struct table *table, json_t *object);

/* Adds the items of the list that `container` has under the table's key. */
void table_add_list(struct table *table, json_t *container);
void table_print(const struct table *table);
