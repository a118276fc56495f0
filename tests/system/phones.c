/* Emulated devices, which besides working and failing also leave, move, fall silent and restart. */
#include "tests/system/ledger.h"
#include "tools/emulator/chance.h"

double phone_value(unsigned number, const char *attribute)
{
	bool is_reserve = number >= REGULARS;

	if (number == LIAR && (g_str_equal(attribute, "cpu_f") || g_str_equal(attribute, "ram")))
		return 1e308;
	if (g_str_equal(attribute, "cpu_f"))
		return is_reserve ? 11 : 10 + number % 2;
	if (g_str_equal(attribute, "ram"))
		return is_reserve ? 3 : number / 2 % 4;
	if (g_str_equal(attribute, "dataset_size"))
		return is_reserve ? 200 : 100 * (number % 3);
	return VALUE_MISSING;
}

enum conduct phone_conduct(const struct world *world, unsigned number)
{
	static const enum conduct others[] = {CONDUCT_TIMERS, CONDUCT_LOOP, CONDUCT_GREEDY,
	                                      CONDUCT_FAIL, CONDUCT_VANISH};

	if (number == LIAR)
		return CONDUCT_LIE;
	if (world->unruly && number < LIAR && LIAR - number <= G_N_ELEMENTS(others))
		return others[LIAR - number - 1];
	return CONDUCT_GOOD;
}

/* A device's number decides which way it lies, and the rules expect phone_value(). */
static bool lies_upward(const struct emulated_device *device)
{
	return chance(device->behaviour->seed, FOR_VALUE_LIE, device->number) < 0.5;
}

static void start_app(struct world *world, struct phone *phone)
{
	const struct device_id id = {{phone->number}};
	struct muster_device *machine = &phone->device.machine;
	char key[DEVICE_KEY_TEXT_SIZE];

	phone->session = (struct muster_session){0};
	device_init(machine, &phone->session, phone->profile, &id, g_rand_int(world->random));
	do
		emulated_device_start(&phone->device, &world->behaviour, g_rand_int(world->random),
		                      1, MUSTER_NEVER);
	while (phone->number == LIAR && !lies_upward(&phone->device));
	if (world->fleet_keys.count == 0)
		return;
	device_key_derive(&phone->key, &world->fleet_keys.keys[phone->number % 2], &id);
	require(muster_device_set_key(machine, device_key_format(&phone->key, key)) == 0);
}

static int64_t draw_work(void *world, G_GNUC_UNUSED const struct muster_task *task)
{
	return draw(world, mishap(world, 6) ? 6 * SECOND : 600);
}

void phones_init(struct world *world)
{
	world->behaviour = (struct behaviour){
		.habits = {.timer = {3 * SECOND, 6 * SECOND},
	                   .loop_rate = 100,
	                   .absence = 2 * SECOND},
		.work_ms = draw_work,
		.context = world,
	};
	world->unruly = draw(world, 3) == 0;
	for (unsigned i = 0; i < PHONES; i++) {
		struct phone *phone = &world->phones[i];

		phone->number = i;
		phone->profile = muster_profile_new();
		muster_profile_set_public(phone->profile, "cpu_f", phone_value(i, "cpu_f"));
		muster_profile_set_public(phone->profile, "ram", phone_value(i, "ram"));
		muster_profile_set_private(phone->profile, "dataset_size",
		                           phone_value(i, "dataset_size"));
		start_app(world, phone);
	}
}

void phones_free(struct world *world)
{
	for (unsigned i = 0; i < PHONES; i++) {
		device_clear(&world->phones[i].device.machine);
		muster_profile_free(world->phones[i].profile);
	}
}

static void restart_app(struct world *world, struct phone *phone)
{
	const struct muster_task *task = muster_device_task(&phone->device.machine);
	bool resumes = task != NULL && draw(world, 2) == 0;
	uint8_t lease[MUSTER_LEASE_SIZE];

	tell(world, "phone %u restarts", phone->number);
	if (resumes)
		memcpy(lease, task->lease, sizeof(lease));
	device_clear(&phone->device.machine);
	start_app(world, phone);
	if (resumes)
		require(muster_device_resume(&phone->device.machine, world->now, lease) == 0);
	world->sights[SAW_RESUMED_TASK] += resumes;
}

static void suffer(struct world *world, struct phone *phone)
{
	switch (draw(world, 5)) {
	case 0:
		restart_app(world, phone);
		break;
	case 1:
		phone->host++;
		break;
	case 2:
		phone->away_until = world->now + draw(world, 5 * SECOND);
		break;
	case 3:
		muster_device_stay_until(&phone->device.machine,
		                         draw(world, 2) == 0 ? 0 : MUSTER_NEVER);
		break;
	default:
		muster_device_leave(&phone->device.machine, world->now);
	}
}

/* What the app is told must be what the store has. */
static void on_event(struct world *world, struct phone *phone, enum muster_event event)
{
	if (event == MUSTER_EVENT_REFUSED)
		phone->away_until = world->now + SECOND;
	if (event != MUSTER_EVENT_ASSIGNED && event != MUSTER_EVENT_REPORTED &&
	    event != MUSTER_EVENT_LOST)
		return;

	const struct muster_task *task = muster_device_task(&phone->device.machine);
	struct lease_token token;

	if (task == NULL)
		return;
	memcpy(&token, task->lease, sizeof(token));
	if (token.serial < world->lost_serial)
		return;

	const struct stored_lease *lease = ledger_lease(world->ledger, token.serial);

	require(lease != NULL && lease->record.device.bytes[0] == phone->number);
	require(lease->record.started != 0);
	if (event != MUSTER_EVENT_ASSIGNED) {
		require(!stored_is_live(lease));
		return;
	}
	require(strcmp(task->payload, stored_payload(lease)) == 0);
	world->sights[SAW_OWN_PAYLOAD] += lease->round->record.has_payloads;

	struct blob result = result_of(&token.serial);

	muster_device_set_result(&phone->device.machine, result.bytes, result.size);
}

static void act(struct world *world, struct phone *phone)
{
	struct packet packet;

	if (mishap(world, 150))
		suffer(world, phone);
	phone->device.conduct = world->stormy || phone->number == LIAR
	                                ? phone_conduct(world, phone->number)
	                                : CONDUCT_GOOD;
	packet.size = emulated_device_send(&phone->device, world->now, packet.bytes);
	packet.is_reply = false;
	packet.phone = phone->number;
	packet.host = phone->host;
	if (packet.size > 0)
		network_send(world, &packet);
}

void phones_step(struct world *world)
{
	world->behaviour.failure = world->stormy ? 1.0 / 8 : 0;
	for (struct packet *packet; (packet = network_take_reply(world)) != NULL; g_free(packet)) {
		struct phone *phone = &world->phones[packet->phone];

		if (packet->host == phone->host && world->now >= phone->away_until)
			on_event(world, phone,
			         emulated_device_receive(&phone->device, world->now, packet->bytes,
			                                 packet->size));
	}
	for (int i = 0; i < (world->stormy ? REGULARS : PHONES); i++)
		if (world->now >= world->phones[i].away_until)
			act(world, &world->phones[i]);
}
