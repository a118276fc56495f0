#include "tools/gen/link.h"

#include "tools/formats/address.h"

void refuse_silence(const struct options *options, GError **error)
{
	char text[ADDRESS_TEXT_SIZE];

	refuse(error, PROBLEM_FAILED, "no answer from %s; check that a server listens there%s",
	       address_format(&options->server, text),
	       options->eal == NULL
	               ? ""
	               : ", that --eal names its link, and on memif that --queues is no "
	                 "more than its workers");
}
