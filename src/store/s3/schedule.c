/*
 * A request is queued, runs, and may rest and run again. It keeps its place among the active ones
 * while it rests, so a store that throttles gets fewer requests.
 */
#include "postgres.h"

#include <limits.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/latch.h"

#include "src/base/clock.h"
#include "src/base/define_setting.h"
#include "src/store/s3/schedule.h"
#include "src/store/s3/transfer.h"
#include "src/store/s3/verdict.h"

#define FIRST_BACKOFF_MS 50
#define LONGEST_BACKOFF_MS 20000
#define LONGEST_WAIT_MS 500
#define BRIEF_RUN_MS 2000

int flake_s3_connections = 64;

static int max_retries = 10;
static int timeout_ms = 30000;

static dlist_head queued = DLIST_STATIC_INIT(queued);
static dlist_head active = DLIST_STATIC_INIT(active);
static int active_count;

/*
 * The time that this process has spent attending to its requests. Stalls are measured in it, since
 * a store is not to blame for the silence while a cursor stands still.
 */
static uint64 attended;
static uint64 attended_at;

void
flake_s3_schedule_init(void)
{
	DefineCustomIntVariable("flake.s3_connections",
							"Sets how many requests to S3 a process has in flight.", NULL,
							&flake_s3_connections, 64, 1, 256, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("flake.s3_retries", "Sets how often a request to S3 is repeated.", NULL,
							&max_retries, 10, 0, 100, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"flake.s3_timeout", "Sets how long a request to S3 may stall before it is repeated.", NULL,
		&timeout_ms, 30000, 1, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

void
flake_s3_schedule(FlakeS3Request *request)
{
	request->state = FLAKE_S3_QUEUED;
	dlist_push_tail(&queued, &request->node);
}

void
flake_s3_unschedule(FlakeS3Request *request)
{
	if (flake_s3_has_ended(request))
		return;
	flake_s3_transfer_stop(request);
	active_count -= request->state != FLAKE_S3_QUEUED;
	dlist_delete(&request->node);
	request->state = FLAKE_S3_FAILED;
}

/* Doubling, with the upper half left to chance so that processes do not return together. */
static uint64
backoff_ms(const FlakeS3Request *request)
{
	uint64 limit =
		Min((uint64) FIRST_BACKOFF_MS << Min(request->attempts - 1, 20), LONGEST_BACKOFF_MS);
	uint64 drawn = pg_prng_uint64_range(&pg_global_prng_state, limit / 2, limit);

	return Max(drawn, (uint64) Min(request->reply.retry_after_ms, LONGEST_BACKOFF_MS));
}

/* It rests first, so that it is tried again if judging it raises an error. */
static void
end_attempt(FlakeS3Request *request)
{
	FlakeS3Verdict verdict;

	flake_s3_transfer_stop(request);
	request->state = FLAKE_S3_RESTING;
	request->due_at = 0;
	verdict = flake_s3_judge(request);
	if (verdict == FLAKE_S3_RETRY && request->attempts <= max_retries)
		request->due_at = flake_now() + backoff_ms(request) * FLAKE_MILLISECOND;
	else if (verdict != FLAKE_S3_REPHRASE)
	{
		flake_s3_unschedule(request);
		request->state = verdict == FLAKE_S3_ACCEPT ? FLAKE_S3_ANSWERED : FLAKE_S3_FAILED;
	}
}

static void
start_attempt(FlakeS3Request *request)
{
	bool has_started;

	free(request->reply.body);
	request->reply = (FlakeS3Reply){0};
	has_started = flake_s3_transfer_start(request);
	request->attempts++;
	request->state = FLAKE_S3_RUNNING;
	request->has_progressed = true;
	if (!has_started)
		end_attempt(request);
}

static void
start_due_requests(void)
{
	uint64 now = flake_now();
	dlist_mutable_iter each;

	while (!dlist_is_empty(&queued) && active_count < flake_s3_connections)
	{
		FlakeS3Request *request =
			dlist_container(FlakeS3Request, node, dlist_pop_head_node(&queued));

		request->state = FLAKE_S3_RESTING;
		request->due_at = 0;
		dlist_push_tail(&active, &request->node);
		active_count++;
	}
	dlist_foreach_modify(each, &active)
	{
		FlakeS3Request *request = dlist_container(FlakeS3Request, node, each.cur);

		if (request->state == FLAKE_S3_RESTING && request->due_at <= now)
			start_attempt(request);
	}
}

static void
end_stalled_attempts(void)
{
	uint64 now = flake_now();
	dlist_mutable_iter each;

	attended += Min(now - attended_at, LONGEST_WAIT_MS * FLAKE_MILLISECOND);
	attended_at = now;
	dlist_foreach_modify(each, &active)
	{
		FlakeS3Request *request = dlist_container(FlakeS3Request, node, each.cur);

		if (request->state != FLAKE_S3_RUNNING)
			continue;
		if (request->has_progressed)
			request->due_at = attended + timeout_ms * FLAKE_MILLISECOND;
		else if (request->due_at <= attended)
		{
			request->reply.broken = FLAKE_S3_INTERRUPTED;
			snprintf(request->reply.cause, sizeof(request->reply.cause),
					 "the store was silent for %d ms", timeout_ms);
			end_attempt(request);
		}
		request->has_progressed = false;
	}
}

static bool
has_room_for_queued(void)
{
	return !dlist_is_empty(&queued) && active_count < flake_s3_connections;
}

void
flake_s3_poll(void)
{
	if (active_count == 0 && dlist_is_empty(&queued))
		return;
	do
	{
		start_due_requests();
		flake_s3_transfers_advance();
		for (FlakeS3Request *ended; (ended = flake_s3_next_ended_transfer()) != NULL;)
			end_attempt(ended);
		end_stalled_attempts();
	} while (has_room_for_queued() && !INTERRUPTS_PENDING_CONDITION());
}

static long
milliseconds_until_due(void)
{
	uint64 now = flake_now();
	uint64 shortest = LONGEST_WAIT_MS * FLAKE_MILLISECOND;
	dlist_iter each;

	if (has_room_for_queued())
		return 0;
	dlist_foreach(each, &active)
	{
		const FlakeS3Request *request = dlist_container(FlakeS3Request, node, each.cur);
		uint64 clock = request->state == FLAKE_S3_RESTING ? now : attended;

		shortest = Min(shortest, request->due_at - Min(clock, request->due_at));
	}
	return (long) ((shortest + FLAKE_MILLISECOND - 1) / FLAKE_MILLISECOND);
}

void
flake_s3_pause(int milliseconds)
{
	long limit = milliseconds_until_due();

	if (active_count > 0)
		flake_s3_transfers_wait(Min(limit, milliseconds), false);
	else
		pg_usleep(Min(limit, milliseconds) * 1000);
}

void
flake_s3_run_until_ended(FlakeS3Request *request)
{
	bool was_woken = false;

	if (request->state == FLAKE_S3_QUEUED)
		dlist_move_head(&queued, &request->node);
	while (!flake_s3_has_ended(request))
	{
		CHECK_FOR_INTERRUPTS();
		flake_s3_poll();
		if (!flake_s3_has_ended(request) && flake_s3_transfers_wait(milliseconds_until_due(), true))
		{
			ResetLatch(MyLatch);
			was_woken = true;
		}
	}

	/* It may have been meant for the caller's own loop. */
	if (was_woken)
		SetLatch(MyLatch);
}

/* The memory that the others fill may be gone already. They start anew later, unless they go too.
 */
static void
set_all_aside(dlist_head *aside)
{
	dlist_head *lists[] = {&active, &queued};

	for (int index = 0; index < (int) lengthof(lists); index++)
		while (!dlist_is_empty(lists[index]))
		{
			FlakeS3Request *request = dlist_head_element(FlakeS3Request, node, lists[index]);

			request->attempts -= request->state == FLAKE_S3_RUNNING;
			flake_s3_unschedule(request);
			request->state = FLAKE_S3_QUEUED;
			dlist_push_tail(aside, &request->node);
		}
}

static void
take_back(dlist_head *aside)
{
	while (!dlist_is_empty(aside))
		dlist_push_tail(&queued, dlist_pop_head_node(aside));
}

/* After one has run out of time, those that follow at once would only add to the wait. */
bool
flake_s3_run_briefly(FlakeS3Request **requests, int count)
{
	static dlist_head aside = DLIST_STATIC_INIT(aside);
	static uint64 gave_up_at;
	uint64 deadline = flake_now() + BRIEF_RUN_MS * FLAKE_MILLISECOND;
	int answered = 0;

	if (gave_up_at != 0 && flake_now() - gave_up_at < LONGEST_WAIT_MS * FLAKE_MILLISECOND)
		return count == 0;
	set_all_aside(&aside);
	for (int index = 0; index < count; index++)
	{
		dlist_delete(&requests[index]->node);
		flake_s3_schedule(requests[index]);
	}
	PG_TRY();
	{
		for (flake_s3_poll(); active_count > 0 || !dlist_is_empty(&queued); flake_s3_poll())
		{
			if (flake_now() >= deadline)
			{
				gave_up_at = flake_now();
				break;
			}
			flake_s3_transfers_wait(milliseconds_until_due(), false);
		}
	}
	PG_FINALLY();
	{
		take_back(&aside);
	}
	PG_END_TRY();
	for (int index = 0; index < count; index++)
		answered += requests[index]->state == FLAKE_S3_ANSWERED;
	return answered == count;
}
