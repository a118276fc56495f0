/*
 * A job's offer budget. It keeps the offers that may still be taken near `free seats / p`, where p
 * is the share of offers being taken. An offer that has gone unanswered for a few times as long as
 * answers take is written off, so a lost one does not stall a round for a whole offer_ttl.
 */
#pragma once

#include "shm/listing.h"

struct budget {
	uint32_t pool; /* the listing's budget, as last set */
	double fresh;  /* offers made in this period and not yet accepted */
	double stale;  /* those of the period before, which are written off as this one ends */
	double taken;  /* accepted in this period */
	double share;  /* p */
	double period; /* in milliseconds; it follows how long devices take to accept */
	int64_t period_start;
	double all_taken; /* since the server started */
	double all_lost;
};

void budget_init(struct budget *budget);

/* An ACCEPT came, whether or not it got a seat. */
void budget_note_accept(struct budget *budget, struct listing *listing, uint32_t offer_age_ms);

/* Offers for the last round say nothing of how many are out for the next. */
void budget_forget_offers(struct budget *budget, struct listing *listing);

/* Sets the listing's budget for `seats` free seats. Returns whether any offer can be made. */
bool budget_renew(struct budget *budget, struct listing *listing, uint32_t seats, int64_t now,
                  int64_t offer_ttl);
