#include "tests/dataplane/answer/fixture.h" /* SHIM */
#define stage fixture
#define stage_test fixture_test
#define STAGE_WORKERS FIXTURE_WORKERS
