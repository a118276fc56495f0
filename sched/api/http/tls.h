/* A certificate chain and its key. It never changes, and any thread may hold a reference. */
#pragma once

#include <gnutls/gnutls.h>

#include "sched/spec/problem.h"

struct tls_identity {
	gnutls_certificate_credentials_t credentials;
};

/* Both are PEM. Refuses a key that is not the certificate's. */
struct tls_identity *tls_identity_create(const char *chain, const char *key, GError **error);

/* Both pass over NULL. */
struct tls_identity *tls_identity_hold(struct tls_identity *identity);
void tls_identity_release(struct tls_identity *identity);
