/* Loads a certificate and its key into GnuTLS, and counts the references to them. */
#include "sched/api/http/tls.h"

#include <string.h>

static gnutls_datum_t datum_of(const char *text)
{
	return (gnutls_datum_t){(unsigned char *)text, strlen(text)};
}

static const char *describe_failure(int failure, const char *chain, const char *key)
{
	if (strstr(chain, "CERTIFICATE-----") == NULL)
		return "the certificate's file holds no certificate in PEM form";
	if (strstr(key, "PRIVATE KEY-----") == NULL)
		return "the key's file holds no private key in PEM form";
	if (strstr(key, "ENCRYPTED") != NULL)
		return "the key has a passphrase; remove it with: openssl pkey -in OLD -out NEW";
	if (failure == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
		return "the key does not belong to the first certificate of the chain";
	return gnutls_strerror(failure);
}

struct tls_identity *tls_identity_create(const char *chain, const char *key, GError **error)
{
	struct tls_identity *identity = g_atomic_rc_box_new0(struct tls_identity);
	gnutls_datum_t chain_text = datum_of(chain);
	gnutls_datum_t key_text = datum_of(key);
	int result = gnutls_certificate_allocate_credentials(&identity->credentials);

	if (result >= 0)
		result = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain_text,
		                                             &key_text, GNUTLS_X509_FMT_PEM);
	if (result >= 0)
		return identity;
	refuse(error, PROBLEM_INVALID, "%s", describe_failure(result, chain, key));
	tls_identity_release(identity);
	return NULL;
}

struct tls_identity *tls_identity_hold(struct tls_identity *identity)
{
	return identity != NULL ? g_atomic_rc_box_acquire(identity) : NULL;
}

static void clear_identity(void *memory)
{
	struct tls_identity *identity = memory;

	if (identity->credentials != NULL)
		gnutls_certificate_free_credentials(identity->credentials);
}

void tls_identity_release(struct tls_identity *identity)
{
	if (identity != NULL)
		g_atomic_rc_box_release_full(identity, clear_identity);
}
