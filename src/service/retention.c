/*
 * Rows are deleted about an hour late, so that one purge takes many.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "src/anchor/recovery.h"
#include "src/anchor/supervision.h"
#include "src/service/detached/result.h"
#include "src/service/detached/statement.h"
#include "src/service/history.h"
#include "src/service/retention.h"
#include "src/service/sweeper.h"
#include "src/service/task/run.h"

/* Of each table in one go, so that other duties do not wait long. */
#define MOST_ROWS 1000

typedef struct Retention
{
	TimestampTz (*purge)(TimestampTz limit, int most);
	int hours;
} Retention;

static const Retention retentions[] = {
	/* A result's first chunks are older than its statement's end, from which its time counts. */
	{flake_result_purge, FLAKE_RESULT_HOURS + 1},
	{flake_statement_purge, FLAKE_STATEMENT_DAYS *HOURS_PER_DAY},
	{flake_history_purge, FLAKE_STATEMENT_DAYS *HOURS_PER_DAY},
	{flake_attempt_purge, FLAKE_STATEMENT_DAYS *HOURS_PER_DAY},
	{flake_recovery_purge, FLAKE_STATEMENT_DAYS *HOURS_PER_DAY},
};

TimestampTz
flake_retention_purge(void)
{
	TimestampTz now = flake_service_now();
	TimestampTz next = flake_sweeper_start_if_due();

	for (size_t index = 0; index < lengthof(retentions); index++)
	{
		int64 kept = retentions[index].hours * USECS_PER_HOUR;
		TimestampTz earliest = retentions[index].purge(now - kept, MOST_ROWS);

		if (earliest < now - kept)
			next = now;
		else if (earliest != DT_NOEND)
			next = Min(next, earliest + kept + USECS_PER_HOUR);
	}
	return next;
}
