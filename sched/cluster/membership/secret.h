/*
 * The cluster's secret, which is the key `secret` in etcd. The links' key derives from it. So does
 * the devices' hash seed, until the first rotation keeps that in the key `hash_seed`: every table
 * of a running node is built on it.
 */
#pragma once

#include "sched/cluster/membership/membership.h"

#define SECRET_NAME_SIZE 9

/* Returns false, and leaves `link_key` alone, if the bytes are no secret of muster's. */
bool secret_link_key(GBytes *secret, uint8_t link_key[LINK_KEY_SIZE]);

/* Fills in `link_key` and `hash_seed`. A cluster's first node makes the secret. */
bool secret_fetch(struct membership *membership, struct etcd *etcd,
                  const struct cluster_options *options, GError **error);

/* Fails as that would, but makes no secret. */
bool secret_check(struct etcd *etcd, const struct cluster_options *options, GError **error);

/* Replaces the secret if that term still lasts, and then `link_key`. It blocks for a few seconds at
 * most. After an error the secret may have been replaced all the same. */
bool secret_rotate(struct membership *membership, const struct cluster_options *options,
                   int64_t term, GError **error);

/* Writes and returns a text that tells secrets apart, and gives nothing of them away. */
const char *secret_name(const struct membership *membership, char name[SECRET_NAME_SIZE]);
