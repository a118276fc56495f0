/* A fleet key's file: its number and its secret. No error quotes what a file holds. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"
#include "shm/types/fleet_keys.h"

bool key_file_read(const char *path, struct fleet_key *key, GError **error);

/* Up to FLEET_KEYS_MAX files, which must differ in their numbers. */
bool key_files_read(char *const *paths, size_t count, struct fleet_keys *keys, GError **error);

/* Writes a new key, durably, and never over another file. */
bool key_file_create(const char *path, uint8_t number, GError **error);
