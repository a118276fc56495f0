/* The devices of a trace: joins what the polls of GET /v1/trace show into visits. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdio.h>

#include "sched/spec/condition.h"

struct visits;

/* `page` is the first poll's, whose time is the trace's start. Past `most` visits, the sample is
 * halved. NULL if an attribute has the name of one of the trace's own columns. */
struct visits *visits_create(const json_t *page, size_t most, GError **error);
void visits_destroy(struct visits *visits);

/* Whether a page has the attributes and types of the first. */
bool visits_share_attributes(const struct visits *visits, const json_t *page);

void visits_add(struct visits *visits, const json_t *page);

/* Ends the trace at the time of the latest page. The functions below come after this. */
void visits_close(struct visits *visits);

size_t visits_count(const struct visits *visits);

/* How many of the fleet's devices each visit stands for. */
double visits_copies(const struct visits *visits);

/* The median device's task time over the typical one's. */
double visits_median_slowness(const struct visits *visits);

bool visits_any_meets(const struct visits *visits, const struct condition *condition);

/* The server knows texts and tags only by their hashes. So a trace has only those that the
 * conditions which are given here spell out, and no such condition can tell the others from none.
 */
void visits_learn_texts(struct visits *visits, const struct condition *condition);

/* Whether a device has a text or a tag that no condition has spelt out. */
bool visits_have_unknown_texts(const struct visits *visits);

/* The attributes, as a configuration lists them. */
json_t *visits_attributes(const struct visits *visits);

/* As CSV, earliest first. */
void visits_write(const struct visits *visits, FILE *file);
