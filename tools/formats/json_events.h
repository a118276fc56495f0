/*
 * JSON as libyaml's events. YAML 1.1 is no superset of JSON, so jansson checks the text and decodes
 * its strings. Its own values would lack the lines, and the numbers as they were typed.
 */
#pragma once

#include <stdbool.h>
#include <yaml.h>

struct json_events {
	const char *at;
	const char *end;
	size_t line; /* from 0 */
	bool has_begun;
};

/* Returns false unless all of the text is JSON. The text must outlive the events. */
bool json_events_open(struct json_events *events, const char *text);

/* The start of a document, its values, and then the end of the stream. Fails for lack of memory. */
bool json_events_next(struct json_events *events, yaml_event_t *event);
