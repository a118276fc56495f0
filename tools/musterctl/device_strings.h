/* Tickets, leases and proofs as strings that one command prints and the next takes. */
#pragma once

#include "dataplane/wire/reply.h"
#include "tools/musterctl/device_options.h"

/* The caller frees it. */
char *hex_format(const void *bytes, size_t size);

bool lease_parse(const char *text, uint8_t lease[MUSTER_LEASE_SIZE]);

/* ACCEPT repeats the device's profile, so the string holds its attributes and runtimes as well. */
char *ticket_pack(const struct wire_entry *entry, const struct device_flags *flags);

/* Sets the job, round and ticket, and the flags for attributes and runtimes. */
bool ticket_unpack(const char *text, struct device_options *options);
