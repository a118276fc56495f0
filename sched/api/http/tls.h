/* A certificate chain and its key, which never change. Any thread may hold a reference. */
#pragma once

#include <gnutls/gnutls.h>

#include "sched/spec/problem.h"

/* In seconds since 1970. Zeroed, nothing is known. */
struct tls_validity {
	int64_t from;
	int64_t until;
};

/* That of the certificate which is the first of the chain to expire. `chain` is PEM text. */
struct tls_validity tls_validity_of(const char *chain);

/* Warns of a certificate that is not valid, or soon will not be. `name` is its setting. */
void tls_validity_review(struct tls_validity validity, const char *name);

struct tls_identity {
	gnutls_certificate_credentials_t credentials;
	struct tls_validity validity;
	const char *name;         /* its setting, for warnings; static */
	_Atomic int64_t reviewed; /* in seconds since 1970 */
};

/* `chain` and `key` are PEM text. Refuses a key that is not the certificate's. */
struct tls_identity *tls_identity_create(const char *chain, const char *key, GError **error);

/* Reviews its validity, unless that was done in the last day and it has not expired since. */
void tls_identity_review(struct tls_identity *identity);

/* These take and drop a reference. Both accept NULL. */
struct tls_identity *tls_identity_hold(struct tls_identity *identity);
void tls_identity_release(struct tls_identity *identity);
