/* Loads a certificate and its key into GnuTLS, and counts the references to them. */
#include "sched/api/http/tls.h"

#include <gnutls/x509.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#define DAY_SECONDS (24 * 3600)

/* A certificate is near its end in its last fortnight, or the last fifth of a short life. The alert
 * rules say the same. */
#define NOTICE_SECONDS (14 * DAY_SECONDS)
#define NOTICE_PARTS 5

static gnutls_datum_t datum_of(const char *text)
{
	return (gnutls_datum_t){(unsigned char *)text, strlen(text)};
}

struct tls_validity tls_validity_of(const char *chain)
{
	gnutls_datum_t text = datum_of(chain);
	struct tls_validity first = {0};
	gnutls_x509_crt_t *list = NULL;
	unsigned count = 0;

	if (gnutls_x509_crt_list_import2(&list, &count, &text, GNUTLS_X509_FMT_PEM, 0) < 0)
		return first;
	for (unsigned i = 0; i < count; i++) {
		int64_t until = gnutls_x509_crt_get_expiration_time(list[i]);

		if (until > 0 && (first.until == 0 || until < first.until))
			first = (struct tls_validity){gnutls_x509_crt_get_activation_time(list[i]),
			                              until};
		gnutls_x509_crt_deinit(list[i]);
	}
	gnutls_free(list);
	return first;
}

static void warn(const char *name, const char *complaint, int64_t seconds, const char *advice)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(seconds);
	g_autofree char *text = time != NULL ? g_date_time_format_iso8601(time) : NULL;

	g_warning("%s: the certificate %s %s; %s", name, complaint, text ?: "an unknown time",
	          advice);
}

void tls_validity_review(struct tls_validity validity, const char *name)
{
	int64_t now = g_get_real_time() / G_TIME_SPAN_SECOND;
	int64_t notice = MIN(NOTICE_SECONDS, (validity.until - validity.from) / NOTICE_PARTS);

	if (validity.until == 0)
		return;
	if (now > validity.until)
		warn(name, "expired at", validity.until, "renew it, and reload");
	else if (now < validity.from)
		warn(name, "is not valid before", validity.from, "check this machine's clock");
	else if (validity.until - now < notice)
		warn(name, "expires at", validity.until, "renew it, and reload");
}

void tls_identity_review(struct tls_identity *identity)
{
	int64_t now = g_get_real_time() / G_TIME_SPAN_SECOND;
	int64_t last = identity->reviewed;
	bool has_lapsed = last <= identity->validity.until && now > identity->validity.until;

	if ((has_lapsed || now - last >= DAY_SECONDS) &&
	    atomic_compare_exchange_strong(&identity->reviewed, &last, now))
		tls_validity_review(identity->validity, identity->name);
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

	identity->validity = tls_validity_of(chain);
	identity->name = "TLS";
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
