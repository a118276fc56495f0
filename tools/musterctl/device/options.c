#include "tools/musterctl/device/options.h"

#include <errno.h>
#include <sodium.h>

#include "sched/spec/attributes.h"
#include "sched/spec/device_id.h"
#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "tools/formats/text_file.h"
#include "tools/libmuster/profile.h"

#define DEFAULT_SERVER "127.0.0.1:7420"
#define DEFAULT_TIMEOUT_MS 5000
#define DEFAULT_JOIN_TIMEOUT_MS 60000
#define KEY_FILE_MAX 4096

/* The fields of a ticket string, between dots. The last three are in hexadecimal. */
enum ticket_field {
	FIELD_JOB,
	FIELD_ROUND,
	FIELD_ATTRIBUTES,
	FIELD_RUNTIMES,
	FIELD_TICKET,
	TICKET_FIELDS,
};

char *hex_format(const void *bytes, size_t size)
{
	return sodium_bin2hex(g_strnfill(2 * size, '0'), 2 * size + 1, bytes, size);
}

/* False unless all of `text` is pairs of digits, which fit. */
static bool hex_parse(const char *text, void *bytes, size_t capacity, size_t *size)
{
	return sodium_hex2bin(bytes, capacity, text, strlen(text), NULL, size, NULL) == 0;
}

static char *pack_words(char **words)
{
	g_autofree char *joined = g_strjoinv("\n", words);

	return hex_format(joined, strlen(joined));
}

static bool unpack_words(const char *text, char ***words)
{
	g_autofree char *joined = g_strnfill(strlen(text), '\0');

	*words = hex_parse(text, joined, strlen(text), NULL) ? g_strsplit(joined, "\n", -1) : NULL;
	return *words != NULL;
}

static bool unpack_number(const char *text, uint32_t *number)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &value, NULL))
		return false;
	*number = value;
	return true;
}

char *ticket_pack(const struct wire_offer_item *offer, const struct device_options *options)
{
	g_autofree char *attributes = pack_words(options->attributes);
	g_autofree char *runtimes = pack_words(options->runtimes);
	g_autofree char *ticket = hex_format(offer->ticket.data, offer->ticket.size);

	return g_strdup_printf("%u.%u.%s.%s.%s", offer->job, offer->round, attributes, runtimes,
	                       ticket);
}

static bool ticket_unpack(const char *text, struct device_options *options)
{
	g_auto(GStrv) fields = g_strsplit(text, ".", -1);
	struct wire_accept *accept = &options->request.accept;

	accept->ticket.data = options->ticket;
	return g_strv_length(fields) == TICKET_FIELDS &&
	       hex_parse(fields[FIELD_TICKET], options->ticket, sizeof(options->ticket),
	                 &accept->ticket.size) &&
	       unpack_number(fields[FIELD_JOB], &accept->job) &&
	       unpack_number(fields[FIELD_ROUND], &accept->round) &&
	       unpack_words(fields[FIELD_ATTRIBUTES], &options->attributes) &&
	       unpack_words(fields[FIELD_RUNTIMES], &options->runtimes);
}

static uint8_t request_type(const char *command)
{
	static const struct {
		const char *command;
		uint8_t type;
	} types[] = {
		{"checkin", WIRE_CHECKIN}, {"join", WIRE_CHECKIN},  {"accept", WIRE_ACCEPT},
		{"ping", WIRE_PING},       {"report", WIRE_REPORT}, {"leave", WIRE_LEAVE},
	};
	size_t i = 0;

	for (; strcmp(types[i].command, command) != 0; i++)
		assert(i + 1 < G_N_ELEMENTS(types));
	return types[i].type;
}

static bool read_credentials(struct device_options *options, const struct invocation *call,
                             GError **error)
{
	struct wire_request *request = &options->request;
	const char *ticket = call->options[OPTION_TICKET];
	const char *lease = call->options[OPTION_LEASE];
	size_t size = 0;

	if (request->header.type == WIRE_ACCEPT && ticket == NULL)
		return refuse(error, PROBLEM_INVALID, "--ticket is needed; checkin prints it");
	if ((request->header.type == WIRE_PING || request->header.type == WIRE_REPORT) &&
	    lease == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "--lease is needed; accept and join print it");
	if (ticket != NULL && !ticket_unpack(ticket, options))
		return refuse(error, PROBLEM_INVALID,
		              "--ticket: not a ticket as checkin prints it");
	if (lease != NULL && (!hex_parse(lease, &request->lease, sizeof(request->lease), &size) ||
	                      size != sizeof(request->lease)))
		return refuse(error, PROBLEM_INVALID, "--lease: not a lease as accept prints it");
	return true;
}

static bool read_id(struct wire_header *header, const char *text, GError **error)
{
	g_autofree char *random = g_uuid_string_random();

	if (text == NULL && header->type != WIRE_CHECKIN)
		return refuse(error, PROBLEM_INVALID, "--id is needed: the one that checked in");
	return device_id_parse(text != NULL ? text : random, &header->device, error) ||
	       blame_source("--id", error);
}

/* The text is never quoted, since a mistyped key is still nearly a secret. */
static bool read_key(struct device_options *options, const struct invocation *call, GError **error)
{
	const char *given = option_or_variable(call, OPTION_KEY, "MUSTER_KEY");
	const char *source = call->options[OPTION_KEY] != NULL ? "--key" : "MUSTER_KEY";

	options->encrypts = call->options[OPTION_ENCRYPT] != NULL;
	if (given == NULL)
		return !options->encrypts ||
		       refuse(error, PROBLEM_INVALID,
		              "--encrypt needs --key; `musterctl key device` prints it");
	if (call->options[OPTION_ID] == NULL)
		return refuse(error, PROBLEM_INVALID, "%s needs --id: a key is for one device",
		              source);

	char *text = g_file_test(given, G_FILE_TEST_EXISTS)
	                     ? secret_file_read(given, KEY_FILE_MAX, error)
	                     : g_strdup(given);

	if (text == NULL)
		return blame_source(source, error);

	bool good = device_key_parse(&options->key, text);

	secret_free(text);
	return good || refuse(error, PROBLEM_INVALID,
	                      "%s: not a device's key, or a file with one; `musterctl key device` "
	                      "prints it",
	                      source);
}

static bool read_result(const char *text, struct wire_request *request, GError **error)
{
	if (text == NULL)
		return true;
	request->result = (struct wire_bytes){(const uint8_t *)text, strlen(text)};
	return request->result.size <= REPORT_RESULT_MAX ||
	       refuse(error, PROBLEM_INVALID, "--result has %zu bytes, and the most is %d",
	              request->result.size, REPORT_RESULT_MAX);
}

static bool read_numbers(struct device_options *options, const struct invocation *call,
                         GError **error)
{
	struct wire_request *request = &options->request;
	const char *typed_cursor = call->options[OPTION_CURSOR];
	int64_t stay = STAY_UNLIMITED;
	int64_t took = 0;
	uint32_t cursor = 0;

	if (!option_time(call, OPTION_TIMEOUT, &options->timeout_ms, error) ||
	    !option_time(call, OPTION_STAY, &stay, error) ||
	    !option_time(call, OPTION_TOOK, &took, error))
		return false;
	if (options->timeout_ms == 0)
		return refuse(error, PROBLEM_INVALID, "--timeout must be above 0");
	if (typed_cursor != NULL && !unpack_number(typed_cursor, &cursor))
		return refuse(error, PROBLEM_INVALID, "--cursor: '%s' is not from an offer",
		              typed_cursor);
	if (request->header.type == WIRE_CHECKIN)
		request->checkin = (struct wire_checkin){cursor, MIN(stay, STAY_UNLIMITED)};
	if (request->header.type == WIRE_REPORT)
		request->report =
			(struct wire_report){call->options[OPTION_FAILED] != NULL,
		                             MIN(took, UINT32_MAX), MIN(stay, STAY_UNLIMITED)};
	return read_result(call->options[OPTION_RESULT], request, error);
}

static char *name_of(const char *pair)
{
	return g_ascii_strdown(pair, (gssize)strcspn(pair, "="));
}

static bool read_attribute(struct muster_profile *profile, const char *pair, bool public,
                           GHashTable *names, GError **error)
{
	const char *equals = strchr(pair, '=');
	g_autofree char *name = name_of(pair);
	int status;

	if (equals == NULL)
		return refuse(error, PROBLEM_INVALID, "write NAME=VALUE, as in ram=8");
	/* A ticket has a line for each attribute. */
	if (strchr(pair, '\n') != NULL)
		return refuse(error, PROBLEM_INVALID, "a value has one line");
	if (!g_hash_table_add(names, g_strdup(name)))
		return refuse(error, PROBLEM_INVALID, "'%s' is given twice", name);
	status = public ? muster_profile_set_public_text(profile, name, equals + 1)
	                : muster_profile_set_private_text(profile, name, equals + 1);
	if (status == -EINVAL)
		return refuse(error, PROBLEM_INVALID, "a name has 1 to %d characters",
		              ATTRIBUTE_NAME_MAX);
	if (status == -EILSEQ)
		return refuse(error, PROBLEM_INVALID, "the value is not UTF-8");
	if (status == -E2BIG)
		return refuse(error, PROBLEM_INVALID, "an attribute has up to %d tags",
		              ATTRIBUTE_TAGS_MAX);
	return status == 0 || refuse(error, PROBLEM_FAILED, "out of memory");
}

static bool read_attributes(struct muster_profile *profile, char **pairs, bool public,
                            GHashTable *names, GError **error)
{
	for (; *pairs != NULL; pairs++) {
		if (!read_attribute(profile, *pairs, public, names, error)) {
			g_prefix_error(error, "%s %s: ", public ? "--attr" : "--private", *pairs);
			return false;
		}
	}
	return true;
}

static bool read_profile(struct device_options *options, const struct invocation *call,
                         GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	if (options->request.header.type != WIRE_ACCEPT) {
		options->attributes = g_strdupv((char **)call->repeats[OPTION_ATTR]->data);
		options->runtimes = g_strdupv((char **)call->repeats[OPTION_RUNTIME]->data);
	}
	options->profile = muster_profile_new();
	if (options->profile == NULL)
		return refuse(error, PROBLEM_FAILED, "out of memory");
	for (char **runtime = options->runtimes; *runtime != NULL; runtime++)
		if (muster_profile_add_runtime(options->profile, *runtime) != 0)
			return refuse(error, PROBLEM_INVALID,
			              "--runtime: give up to 64 names, none empty");
	return read_attributes(options->profile, options->attributes, true, names, error) &&
	       read_attributes(options->profile, (char **)call->repeats[OPTION_PRIVATE]->data,
	                       false, names, error);
}

bool device_options_read(struct device_options *options, const struct invocation *call,
                         GError **error)
{
	const char *server = option_or_variable(call, OPTION_SERVER, "MUSTER_SERVER");

	*options = (struct device_options){
		.server = server != NULL ? server : DEFAULT_SERVER,
		.timeout_ms = strcmp(call->name, "join") == 0 ? DEFAULT_JOIN_TIMEOUT_MS
	                                                      : DEFAULT_TIMEOUT_MS,
		.request.header.type = request_type(call->name),
	};
	return read_credentials(options, call, error) &&
	       read_id(&options->request.header, call->options[OPTION_ID], error) &&
	       read_key(options, call, error) && read_numbers(options, call, error) &&
	       read_profile(options, call, error);
}

void device_options_clear(struct device_options *options)
{
	g_strfreev(options->attributes);
	g_strfreev(options->runtimes);
	muster_profile_free(options->profile);
}

static bool refuse_unlisted(const char *name, const struct attribute_list *list, GError **error)
{
	const char *names[DEVICE_ATTRIBUTES_MAX + 1] = {"none"};

	for (size_t i = 0; i < list->count; i++)
		names[i] = list->names[i];

	g_autofree char *all = g_strjoinv(", ", (char **)names);

	return refuse(error, PROBLEM_INVALID,
	              "the server has no public attribute '%s'; it lists %s", name, all);
}

static bool check_listed(const char *pair, const struct muster_profile *profile,
                         const struct attribute_list *list, GError **error)
{
	g_autofree char *name = name_of(pair);
	const char *text = strchr(pair, '=') + 1;
	int position = attribute_list_find(list, name);
	const char *fault;
	double number;

	if (position < 0)
		return refuse_unlisted(name, list, error);
	fault = profile_fault(profile, list, position);
	if (fault == NULL)
		return true;
	/* This knows the usual slips, such as a decimal comma. */
	if (list->types[position] == ATTRIBUTE_NUMBER && !number_parse(text, &number, error))
		return false;
	return refuse_text(error, text, "%s", fault);
}

bool device_options_check_listed(const struct device_options *options,
                                 const struct attribute_list *list, GError **error)
{
	for (char **pair = options->attributes; *pair != NULL; pair++) {
		if (!check_listed(*pair, options->profile, list, error)) {
			g_prefix_error(error, "--attr %s: ", *pair);
			return false;
		}
	}
	return true;
}
