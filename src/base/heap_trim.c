/*
 * glibc returns only the top of its heap, so one lasting block pins all the holes below it, and a
 * connection would hold as much as its most unlucky statement ever needed. Touching pages anew
 * costs the next statement up to a tenth of its time, so they are given back only now and then.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "src/base/heap_trim.h"

#define TRIM_INTERVAL_MS 10000

void
flake_heap_trim_if_due(void)
{
	static TimestampTz last_trim = 0;
	TimestampTz now = GetCurrentTransactionStopTimestamp();

	if (!TimestampDifferenceExceeds(Max(last_trim, MyStartTimestamp), now, TRIM_INTERVAL_MS))
		return;
	last_trim = now;
#ifdef __GLIBC__
	(void) malloc_trim(0);
#endif
}
