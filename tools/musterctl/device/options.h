/* What a `musterctl device` command was told, and the tickets that one prints and the next takes.
 */
#pragma once

#include "dataplane/wire/auth.h"
#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"
#include "tools/libmuster/muster.h"
#include "tools/musterctl/commands.h"

struct device_options {
	const char *server;
	struct device_key key; /* its number is 0 if there is none */
	bool encrypts;
	int64_t timeout_ms;
	/* All but its profile, clock and serial. For `join`, a CHECKIN. */
	struct wire_request request;
	struct muster_profile *profile;
	char **attributes; /* the public ones as NAME=VALUE, from --attr or from the ticket */
	char **runtimes;
	uint8_t ticket[WIRE_TICKET_MAX]; /* an ACCEPT points into it */
};

/* Clear the options afterwards, whatever the result. */
bool device_options_read(struct device_options *options, const struct invocation *call,
                         GError **error);
void device_options_clear(struct device_options *options);

/* Fails if the server does not list one of the attributes that were given as public, or lists
 * it with a type that its value is not of. */
bool device_options_check_listed(const struct device_options *options,
                                 const struct attribute_list *list, GError **error);

/* ACCEPT repeats the device's profile, so the string holds its attributes and runtimes as well. */
char *ticket_pack(const struct wire_offer_item *offer, const struct device_options *options);

/* The caller frees it. */
char *hex_format(const void *bytes, size_t size);
