/*
 * libmuster, fed by a server that may say anything. An input is a byte that chooses whether the
 * device has a key, and then steps: a byte of choices, a u16 size and a datagram.
 */
#include <glib.h>

#include "dataplane/wire/codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"
#include "tools/libmuster/muster.h"

enum choice {
	ADDRESSED = 1, /* with the id and the serial that the device waits for */
	SEALED = 2,
	REPORT_FIRST = 4,
	LEAVE_FIRST = 8,
	RESUME_FIRST = 16,
	ENCRYPTED = 32,
	WITH_RESULT = 64,
	ASK_FIRST = 128, /* whether its work counts */
};

/* The protocol's longest delay, with its jitter. */
#define SILENCE_MAX_MS (2 * 3600 * 1000)

struct app {
	struct muster_device *device;
	const struct muster_session *session;
	const struct muster_profile *profile;
	struct device_key key;
	bool encrypts;
	int64_t now;
	uint32_t serial; /* of its last request */
};

static void command(struct app *app, uint8_t choices)
{
	if (choices & WITH_RESULT)
		muster_device_set_result(app->device, (const uint8_t[MUSTER_RESULT_MAX]){1},
		                         app->serial % (MUSTER_RESULT_MAX + 2));
	if (choices & REPORT_FIRST)
		muster_device_report(app->device, app->now, MUSTER_DONE);
	if (choices & LEAVE_FIRST)
		muster_device_leave(app->device, app->now);
	if (choices & RESUME_FIRST)
		muster_device_resume(app->device, app->now, (const uint8_t[MUSTER_LEASE_SIZE]){1});
	if (choices & ASK_FIRST)
		muster_device_ask_counted(app->device, app->now);
	if (muster_device_state(app->device) != MUSTER_ASKING)
		muster_device_join(app->device, app->now);
}

/* Whatever the list, a value is sent only as its type, and never if it is private. */
static void check_profile(const struct app *app, const struct wire_profile *sent)
{
	size_t count = 0;

	for (const char *name; (name = muster_session_attribute(app->session, count)) != NULL;
	     count++) {
		const char *type = muster_session_attribute_type(app->session, count);

		if (isnan(wire_profile_value(sent, count)))
			continue;
		REQUIRE(muster_session_attribute_fault(app->session, count, app->profile) == NULL);
		REQUIRE(strcmp(name, "app") == 0 ||
		        (strcmp(name, "ram") == 0 && strcmp(type, "number") == 0) ||
		        (strcmp(name, "abis") == 0 && strcmp(type, "text") == 0));
	}
	REQUIRE(sent->value_count >= count && sent->value_count <= count + DEVICE_TAGS_MAX);
}

/* No reply silences the device, or has it send what the server could not read. */
static void send_request(struct app *app)
{
	g_autofree uint8_t *datagram = g_malloc(MUSTER_DATAGRAM_MAX);
	int64_t due = muster_device_due(app->device);
	struct wire_request request;

	REQUIRE(due <= app->now + SILENCE_MAX_MS);
	app->now = MAX(app->now, due);

	size_t size = muster_device_send(app->device, app->now, datagram);

	REQUIRE(size > 0 && muster_device_due(app->device) > app->now);
	REQUIRE(wire_header_of(datagram)->key == app->key.number);
	REQUIRE(!app->encrypts || wire_decrypt_request(datagram, &app->key));
	((struct wire_header *)datagram)->key = 0;
	REQUIRE(wire_request_read(datagram, size, &request) == WIRE_VALID);
	if (request.header.type == WIRE_CHECKIN || request.header.type == WIRE_ACCEPT)
		check_profile(app, &request.profile);
	app->serial = request.header.serial;
}

static void check_task(const struct muster_task *task)
{
	REQUIRE(task != NULL && strlen(task->endpoint) <= UINT8_MAX);
	REQUIRE(task->payload[task->payload_size] == '\0');
	REQUIRE(strspn(task->proof, "0123456789abcdef") == strlen(task->proof));
}

static void receive(struct app *app, const struct sample_datagram *reply, bool sealed)
{
	g_autofree uint8_t *copy = exact_copy(reply->bytes, reply->size);
	enum muster_state state = muster_device_state(app->device);
	int64_t due = muster_device_due(app->device);
	const uint8_t *addressee = muster_datagram_device(copy, reply->size);
	enum muster_event event = muster_device_receive(app->device, app->now, copy, reply->size);

	if (event == MUSTER_EVENT_IGNORED) {
		REQUIRE(muster_device_state(app->device) == state);
		REQUIRE(muster_device_due(app->device) == due);
		return;
	}
	REQUIRE(addressee != NULL && memcmp(addressee, &sample_device, MUSTER_ID_SIZE) == 0);
	REQUIRE(app->key.number == 0 || sealed || event == MUSTER_EVENT_REFUSED);
	REQUIRE(muster_device_reason(app->device) != NULL);
	REQUIRE(isfinite(muster_device_speed(app->device)) &&
	        muster_device_speed(app->device) >= 0);
	if (muster_device_state(app->device) == MUSTER_RUNNING)
		check_task(muster_device_task(app->device));
}

static void step(struct app *app, uint8_t choices, struct wire_bytes datagram)
{
	struct sample_datagram reply = {.size = MIN(datagram.size, WIRE_PAYLOAD_MAX)};
	struct wire_header *header = (struct wire_header *)reply.bytes;

	command(app, choices);
	send_request(app);
	put(reply.bytes, datagram.data, reply.size);
	if (choices & ADDRESSED) {
		header->serial = app->serial;
		header->device = sample_device;
	}
	receive(app, &reply,
	        (choices & SEALED) && app->key.number != 0 &&
	                sample_seal_reply(&reply, &app->key, choices & ENCRYPTED));
}

void fuzz_try(const uint8_t *data, size_t size)
{
	struct muster_session *session = muster_session_new();
	struct muster_profile *profile = muster_profile_new();
	struct app app = {.device = muster_device_new(session, profile, sample_device.bytes, 1)};
	struct wire_bytes rest = {data, size};
	struct wire_bytes datagram;
	char key[DEVICE_KEY_TEXT_SIZE];
	uint8_t choices;

	muster_profile_set_public(profile, "ram", 8);
	muster_profile_set_private(profile, "n", 1);
	muster_profile_set_public_text(profile, "app", "3.10");
	muster_profile_set_public_text(profile, "abis", "a,b,c,d,e,f,g,h,i,j,k");
	muster_profile_set_private_text(profile, "country", "DE");
	app.session = session;
	app.profile = profile;
	if (take(&rest, &choices, 1) && (choices & SEALED)) {
		app.key = sample_key(&sample_device);
		REQUIRE(muster_device_set_key(app.device, device_key_format(&app.key, key)) == 0);
		app.encrypts = choices & ENCRYPTED;
		REQUIRE(muster_device_set_encryption(app.device, app.encrypts) == 0);
	}
	while (take(&rest, &choices, 1) && take_counted(&rest, &datagram, 2))
		step(&app, choices, datagram);
	muster_device_free(app.device);
	muster_profile_free(profile);
	muster_session_free(session);
}

/* A WIRE_REPORT, WIRE_LEAVE or WIRE_PING among the replies has the app do that first. */
static void seed_story(const enum wire_type *types)
{
	static const uint8_t first[] = {[WIRE_REPORT] = REPORT_FIRST | WITH_RESULT,
	                                [WIRE_LEAVE] = LEAVE_FIRST,
	                                [WIRE_PING] = ASK_FIRST};
	uint8_t story[4096];
	uint8_t *end = story;

	for (; *types != 0; types++) {
		uint8_t choices = ADDRESSED | SEALED | (*types == WIRE_OFFER ? ENCRYPTED : 0);

		if (*types < WIRE_REPLY_BIT)
			choices |= first[*types++];

		struct sample_datagram reply =
			*types == WIRE_RETRY ? sample_typed_retry() : sample_reply(*types);

		end = put_counted(put(end, &choices, 1),
		                  (struct wire_bytes){reply.bytes, reply.size}, 2);
	}
	fuzz_seed_with(0, story, end - story);
	fuzz_seed_with(SEALED, story, end - story);
	fuzz_seed_with(SEALED | ENCRYPTED, story, end - story);
}

void fuzz_write_seeds(void)
{
	static const enum wire_type stories[][8] = {
		{WIRE_RETRY, WIRE_WAIT, WIRE_OFFER, WIRE_ASSIGN, WIRE_REPORT, WIRE_OK},
		{WIRE_OFFER, WIRE_HOLD, WIRE_ASSIGN, WIRE_WAIT, WIRE_ASSIGN, WIRE_GONE},
		{WIRE_OFFER, WIRE_GONE, WIRE_OFFER, WIRE_OK, WIRE_LEAVE, WIRE_HOLD, WIRE_OK},
		{WIRE_OFFER, WIRE_ASSIGN, WIRE_REPORT, WIRE_OK, WIRE_PING, WIRE_ASSIGN, WIRE_GONE},
		{WIRE_REFUSED, WIRE_REFUSED, WIRE_REFUSED},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(stories); i++)
		seed_story(stories[i]);
}
