/*
 * Turns a version, a text or a tag into the value that stands for it in conditions, in profiles and
 * on the wire. Devices and the server must agree on every bit, so docs/protocol.md specifies them.
 *
 * Each value is a positive, normal and finite double, so it goes wherever a number does. libmuster
 * links this folder, so it needs only libsodium and utf8proc. Any thread may call it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define VERSION_PARTS 4
#define VERSION_TEXT_SIZE 72

/* These are ignored around any value. */
#define VALUE_SPACES " \t\n\v\f\r"

/* Any of these ends a tag in a list of them. */
#define TAG_SEPARATORS ",;"

/*
 * Reads a version such as "3.10", "v3.10.1-beta" or "10.0.22631.3007+x64". Values are in the order
 * of their versions, and all pre-releases of one version have the same. Returns 0, -EINVAL if the
 * text is no version, or -ERANGE if its parts are too long to share one value.
 */
int version_parse(const char *text, double *value);

/* Completes "<the text> ..." for an error of version_parse(). */
const char *version_fault(int error);

/* Writes "3.10", or "3.10-pre" for a pre-release. Returns false if no version has this value. */
bool version_format(double value, char text[VERSION_TEXT_SIZE]);

/*
 * Hashes a text, or one tag, without regard to case, Unicode's normal form, the shape of an
 * apostrophe or spaces around it. The attribute's name is hashed too, so the tags of all attributes
 * can share one set. Returns 0, -EILSEQ if the text is not UTF-8, -EINVAL if it is blank, or
 * -ENOMEM.
 */
int text_hash(const char *attribute, const char *text, size_t size, double *value);

/*
 * Hashes each tag of a list such as "arm64-v8a, x86", but no blank or repeated one. Returns how
 * many there are, -E2BIG if over `room`, or an error of text_hash().
 */
int tags_hash(const char *attribute, const char *list, double *tags, size_t room);
