/* Socket addresses as people type them: HOST:PORT, or [IPV6]:PORT. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "sched/spec/problem.h"

/* Enough for brackets, an IPv6 address with its zone, and a port. */
#define ADDRESS_TEXT_SIZE 80

/* A name is resolved, which may block, and IPv4 is preferred. Port 0 is accepted. */
bool address_parse(const char *text, struct sockaddr_storage *address, GError **error);

/* Returns `text`. */
const char *address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_SIZE]);

/* The length that bind() and connect() want. */
socklen_t address_length(const struct sockaddr_storage *address);
uint16_t address_port(const struct sockaddr_storage *address);
bool address_is_loopback(const struct sockaddr_storage *address);
bool address_equal(const struct sockaddr_storage *a, const struct sockaddr_storage *b);
