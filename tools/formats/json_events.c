#include "tools/formats/json_events.h"

#include <jansson.h>
#include <string.h>

#define SEPARATORS " \t\r\n,:"

bool json_events_open(struct json_events *events, const char *text)
{
	json_auto_t *value = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);

	*events = (struct json_events){.at = text, .end = text + strlen(text)};
	return value != NULL;
}

static bool scalar(yaml_event_t *event, const char *text, size_t length, yaml_scalar_style_t style)
{
	return yaml_scalar_event_initialize(event, NULL, NULL, (yaml_char_t *)text, (int)length, 1,
	                                    1, style);
}

static bool read_string(struct json_events *events, yaml_event_t *event)
{
	json_error_t outcome;
	json_auto_t *string = json_loadb(events->at, events->end - events->at,
	                                 JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &outcome);

	events->at += outcome.position;
	return string != NULL &&
	       scalar(event, json_string_value(string), json_string_length(string),
	              YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

/* A number, true, false or null. */
static bool read_word(struct json_events *events, yaml_event_t *event)
{
	const char *word = events->at;

	events->at += strcspn(word, SEPARATORS "]}");
	return scalar(event, word, events->at - word, YAML_PLAIN_SCALAR_STYLE);
}

static bool read_token(struct json_events *events, yaml_event_t *event)
{
	if (events->at == events->end)
		return yaml_stream_end_event_initialize(event);
	if (*events->at == '"')
		return read_string(events, event);
	if (strchr("{}[]", *events->at) == NULL)
		return read_word(events, event);
	switch (*events->at++) {
	case '{':
		return yaml_mapping_start_event_initialize(event, NULL, NULL, 1,
		                                           YAML_FLOW_MAPPING_STYLE);
	case '}':
		return yaml_mapping_end_event_initialize(event);
	case '[':
		return yaml_sequence_start_event_initialize(event, NULL, NULL, 1,
		                                            YAML_FLOW_SEQUENCE_STYLE);
	default:
		return yaml_sequence_end_event_initialize(event);
	}
}

bool json_events_next(struct json_events *events, yaml_event_t *event)
{
	if (!events->has_begun) {
		events->has_begun = true;
		return yaml_document_start_event_initialize(event, NULL, NULL, NULL, 1);
	}
	for (size_t left = strspn(events->at, SEPARATORS); left > 0; left--)
		events->line += *events->at++ == '\n';
	if (!read_token(events, event))
		return false;
	event->start_mark.line = events->line;
	return true;
}
