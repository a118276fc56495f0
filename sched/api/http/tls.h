/* A certificate chain and its key. It never changes, and any thread may hold a reference. */
#pragma once

#include <gnutls/gnutls.h>

#include "sched/spec/problem.h"

struct tls_identity {
	gnutls_certificate_credentials_t credentials;
};

/* `chain` and `key` are PEM text. Refuses a key that is not the certificate's. */
struct tls_identity *tls_identity_create(const char *chain, const char *key, GError **error);

/* These take and drop a reference. Both accept NULL. */
struct tls_identity *tls_identity_hold(struct tls_identity *identity);
void tls_identity_release(struct tls_identity *identity);
