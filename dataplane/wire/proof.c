/* Signs proofs. */
#include "dataplane/wire/proof.h"

#include <sodium.h>

void proof_sign(struct proof *proof, const uint8_t key[PROOF_KEY_SIZE])
{
	proof->claim.version = PROOF_VERSION;
	crypto_auth_hmacsha256(proof->mac, (const uint8_t *)&proof->claim, sizeof(proof->claim),
	                       key);
}
