/*
 * libmuster: the device side of muster.
 *
 * A muster_device is a state machine with no socket or clock of its own, for any event loop:
 *
 *	muster_device_join(device, now);
 *	for (;;) {
 *		size = muster_device_send(device, now, datagram);    send it, unless size is 0
 *		wait for a datagram, until muster_device_due(device) at the latest
 *		event = muster_device_receive(device, now, datagram, size);
 *	}
 *
 * A muster_client runs that loop on a UDP socket, for programs that would rather block.
 *
 * Times are milliseconds, and `now` is any clock that never goes back, and runs on while the
 * machine sleeps, as muster_now() does. Functions that return int
 * give 0 or a negative errno value. Nothing locks: a session and its devices belong to one thread
 * at a time. Later versions may add values to any enum, and fields to the end of struct
 * muster_task.
 */
#ifndef MUSTER_H
#define MUSTER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MUSTER_ID_SIZE 16
#define MUSTER_LEASE_SIZE 16
#define MUSTER_DATAGRAM_MAX 1232
#define MUSTER_RESULT_MAX 256
#define MUSTER_NEVER INT64_MAX

/* The library's own version, as in "1.2.3". */
const char *muster_version(void);

/* Profiles: a device's attributes and runtimes, by name. Names ignore case. */

struct muster_profile;

/* Every _new() gives NULL when memory runs out, and every _free() ignores NULL. */
struct muster_profile *muster_profile_new(void);
void muster_profile_free(struct muster_profile *profile);

/* A public attribute is sent if the server lists it; a private one never is. Private constraints
 * see both kinds. Setting a name again replaces it, also while devices use the profile.
 * -EINVAL: the name is empty or over 31 bytes, or the value is not finite. */
int muster_profile_set_public(struct muster_profile *profile, const char *name, double value);
int muster_profile_set_private(struct muster_profile *profile, const char *name, double value);

/* The same for UTF-8 text, which is read as whatever type the server's list or a private constraint
 * asks for: "3.10" as a version or a number, "DE" as text, "arm64-v8a,x86" as tags. Where it is not
 * of that type the device lacks the attribute. -EILSEQ: it is not UTF-8. -E2BIG: it has over 1,024
 * tags. */
int muster_profile_set_public_text(struct muster_profile *profile, const char *name,
                                   const char *text);
int muster_profile_set_private_text(struct muster_profile *profile, const char *name,
                                    const char *text);

/* -EINVAL for an empty name, and -E2BIG beyond 64 runtimes. */
int muster_profile_add_runtime(struct muster_profile *profile, const char *name);

/* Sessions: what has been learned of a server, shared by all the devices that talk to it. */

struct muster_session;

struct muster_session *muster_session_new(void);
void muster_session_free(struct muster_session *session);

/* The name of a public attribute that the server lists. NULL past the last, or until it has said.
 */
const char *muster_session_attribute(const struct muster_session *session, size_t position);

/* Its type: "number", "version", "text" or "tags". NULL where the name is. */
const char *muster_session_attribute_type(const struct muster_session *session, size_t position);

/* Why it is not sent although the profile has it as public, in words that follow its value, as in
 * "is not a number". Otherwise NULL. */
const char *muster_session_attribute_fault(const struct muster_session *session, size_t position,
                                           const struct muster_profile *profile);

/* Devices. */

enum muster_state {
	MUSTER_IDLE = 0,      /* sends nothing until it is told to join */
	MUSTER_SEEKING = 1,   /* checks in, and accepts offers */
	MUSTER_HELD = 2,      /* has a seat, but its gang is not whole or it is resuming */
	MUSTER_RUNNING = 3,   /* has a task, and keeps its lease alive */
	MUSTER_REPORTING = 4, /* waits for the server to acknowledge its report */
	MUSTER_LEAVING = 5,
	MUSTER_ASKING = 6, /* after muster_device_ask_counted() */
};

enum muster_event {
	MUSTER_EVENT_IGNORED = 0,  /* not the reply that the device was waiting for */
	MUSTER_EVENT_PROGRESS = 1, /* a reply that needs nothing of the caller */
	MUSTER_EVENT_ASSIGNED = 2, /* now running: see muster_device_task() */
	MUSTER_EVENT_MISSED = 3,   /* an offer or a hold came to nothing; it seeks on */
	MUSTER_EVENT_REPORTED = 4, /* the report is stored; now idle */
	MUSTER_EVENT_LOST = 5,     /* the task was taken away, so stop working on it; now idle */
	MUSTER_EVENT_LEFT = 6,     /* now idle */
	MUSTER_EVENT_REFUSED = 7,  /* the server will not talk to this device; now idle */
	/* These two answer muster_device_ask_counted(); now idle. */
	MUSTER_EVENT_COUNTED = 8,
	MUSTER_EVENT_NOT_COUNTED = 9,
};

enum muster_outcome {
	MUSTER_DONE = 0,
	MUSTER_FAILED = 1,
};

/* Only the library makes these. Each string ends in a NUL. */
struct muster_task {
	uint8_t lease[MUSTER_LEASE_SIZE]; /* save it to resume the task after a restart */
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt;
	uint32_t gang;
	uint32_t rank;
	uint32_t gang_size;
	uint32_t heartbeat_timeout; /* 0: none */
	int64_t deadline;           /* on the clock of `now` */
	const char *endpoint;
	const char *payload;
	size_t payload_size;
	const char *proof; /* shows the job's own server that this device has this seat */
};

struct muster_device;

/* An idle device. The session and the profile must outlive it; many devices may share them. `id`
 * is in a UUID's byte order. `seed` drives jitter and serial numbers: make it random. */
struct muster_device *muster_device_new(struct muster_session *session,
                                        const struct muster_profile *profile,
                                        const uint8_t id[MUSTER_ID_SIZE], uint64_t seed);
void muster_device_free(struct muster_device *device);

/* For a server that authenticates: the key of this device's id, as `musterctl key device` prints
 * it. It may be replaced at any time. -EINVAL: it is no such text, and the key stays as it was. */
int muster_device_set_key(struct muster_device *device, const char *key);

/* Has the device encrypt its requests, and so the server its replies, or with 0 stop that. It never
 * falls back on clear text: a server of release 0.1.0 refuses it, for the reason "cannot_decrypt".
 * -EINVAL: the device has no key yet. */
int muster_device_set_encryption(struct muster_device *device, int on);

/* The time up to which the device expects to be reachable. By default, MUSTER_NEVER. */
void muster_device_stay_until(struct muster_device *device, int64_t until);

/* A running mean of what the server made of its reports: 1 is typical, higher is faster, and 0 is
 * unknown. Save it and set it again after a restart. */
float muster_device_speed(const struct muster_device *device);
int muster_device_set_speed(struct muster_device *device, float speed);

/* Starts to seek work. -EBUSY unless idle. */
int muster_device_join(struct muster_device *device, int64_t now);

/* Asks after a saved lease, which ends in MUSTER_EVENT_ASSIGNED or _LOST. -EBUSY unless idle. */
int muster_device_resume(struct muster_device *device, int64_t now,
                         const uint8_t lease[MUSTER_LEASE_SIZE]);

/* Copies any bytes, which the task's report will carry to the job's owner, whether it is done or
 * failed. -EINVAL unless running; -E2BIG beyond MUSTER_RESULT_MAX; -ENOMEM. */
int muster_device_set_result(struct muster_device *device, const void *result, size_t size);

/* Ends the task, with the time since it was assigned. -EINVAL unless running. */
int muster_device_report(struct muster_device *device, int64_t now, enum muster_outcome outcome);

/* Asks whether the work of the task that has ended counts, until that is decided: under `confirm:
 * owner`, a stored report does not count yet. It ends in MUSTER_EVENT_COUNTED or _NOT_COUNTED, or
 * in _LOST if the server cannot tell, as it may not a minute after the round. Joining or resuming
 * calls it off. -EINVAL unless idle with a task. */
int muster_device_ask_counted(struct muster_device *device, int64_t now);

/* Gives up its seat, or its place among the waiting devices. In any state. */
void muster_device_leave(struct muster_device *device, int64_t now);

/* When muster_device_send() next has something, or MUSTER_NEVER. Any other call may change it. */
int64_t muster_device_due(const struct muster_device *device);

/* Writes the datagram that is due and returns its size, or 0 if none is. */
size_t muster_device_send(struct muster_device *device, int64_t now,
                          uint8_t datagram[MUSTER_DATAGRAM_MAX]);

/* Takes any datagram from the server, however late, repeated or damaged. */
enum muster_event muster_device_receive(struct muster_device *device, int64_t now,
                                        const uint8_t *datagram, size_t size);

enum muster_state muster_device_state(const struct muster_device *device);

/* The task, from MUSTER_EVENT_ASSIGNED until the device next joins or resumes; else NULL. */
const struct muster_task *muster_device_task(const struct muster_device *device);

/* Why the last MUSTER_EVENT_MISSED, _LOST or _REFUSED came, as in "full" or "expired". */
const char *muster_device_reason(const struct muster_device *device);

/* After MUSTER_EVENT_REFUSED, that reason in words for a log, with what to do about it. */
const char *muster_device_advice(const struct muster_device *device);

/* For many devices on one socket: the id, within a datagram, of the device that it is for. NULL if
 * it is not a muster reply. */
const uint8_t *muster_datagram_device(const uint8_t *datagram, size_t size);

/*
 * Clients: one device on a UDP socket, with muster_now() as its clock. A negative timeout means
 * no limit. After -ETIMEDOUT or -EINTR the device is as it was, and the call can be made again.
 * -EPROTO means that the server refused the device, and -ECANCELED that its task was taken away;
 * muster_device_reason() says why.
 */

struct muster_client;

/* `server` is "HOST:PORT", "[IPV6]:PORT" or "HOST", or several with commas between them. After
 * silence the client moves on to the next address, and resolves names anew, which may outlast a
 * call's timeout. It opens even if no name resolves yet, and tries again with back-off. The
 * profile must outlive it. -EINVAL: bad syntax. */
int muster_client_open(struct muster_client **client, const char *server,
                       const struct muster_profile *profile, const uint8_t id[MUSTER_ID_SIZE]);
void muster_client_close(struct muster_client *client);

/* The client owns both. */
struct muster_device *muster_client_device(struct muster_client *client);
const struct muster_session *muster_client_session(const struct muster_client *client);

/* Why the client's latest search for a server failed, or 0; of use after -ETIMEDOUT. -ENXIO: none
 * of the hosts exists; -EAGAIN: the name service did not answer; others are connect()'s. */
int muster_client_trouble(const struct muster_client *client);

/* The clock that the client gives its device: CLOCK_BOOTTIME, which counts time asleep. */
int64_t muster_now(void);

/* Runs the device until an event other than MUSTER_EVENT_IGNORED, and returns that or an error. */
int muster_client_step(struct muster_client *client, int64_t timeout);

/* Blocks until the device has a task. */
int muster_client_join(struct muster_client *client, int64_t timeout,
                       const struct muster_task **task);

/* Keeps the lease alive for `duration`, which may be 0. While working, call it at least four times
 * in each heartbeat_timeout. */
int muster_client_keep_alive(struct muster_client *client, int64_t duration);

/* Each blocks until the server has acknowledged it. */
int muster_client_report(struct muster_client *client, enum muster_outcome outcome,
                         int64_t timeout);
int muster_client_leave(struct muster_client *client, int64_t timeout);

/* Blocks until it is decided whether the work of the task that has ended counts, and sets `counted`
 * to 1 or 0. -ENODATA: the server cannot tell. See muster_device_ask_counted(). */
int muster_client_counted(struct muster_client *client, int64_t timeout, int *counted);

#ifdef __cplusplus
}
#endif

#endif
