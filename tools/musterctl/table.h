/* A list of the API's objects, printed as aligned columns or as one JSON value. */
#pragma once

#include "tools/musterctl/client.h"

enum alignment {
	ALIGN_LEFT,
	ALIGN_RIGHT,
};

struct table_column {
	const char *heading;
	const char *path; /* as for output_find() */
	enum alignment alignment;
};

/* It keeps only text, so that ten million seats fit in memory. */
struct table;

/* `key` is what the API calls the list, such as "jobs". The last column has no heading. */
struct table *table_create(const char *key, const struct table_column *columns, bool json);
void table_destroy(struct table *table);

void table_add(struct table *table, json_t *object);

/* Adds the items of the list that `container` has under the table's key. */
void table_add_list(struct table *table, json_t *container);
void table_print(const struct table *table);

/* Fetches every page at `path`, and prints them as one table. */
bool table_show_pages(struct client *client, const char *path, const char *key,
                      const struct table_column *columns, bool json, GError **error);
