/*
 * The watched statement's life.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/reservation.h"
#include "src/base/progress.h"
#include "src/service/history_buffer.h"
#include "src/service/monitor/active.h"
#include "src/service/monitor/profile.h"
#include "src/service/monitor/waits.h"
#include "src/service/monitor/watch.h"

FlakeWatch flake_watch;

static struct
{
	uint64 id;
	int64 blocked;
	FlakeCounts counts;
	FlakeString profile;
} closed;

int
flake_clipped_length(const char *text, int most)
{
	int length = (int) strnlen(text, most + 1);

	return length <= most ? length : pg_mbcliplen(text, length, most);
}

FlakeString
flake_watch_text(int most)
{
	const char *start = flake_watch.source + flake_watch.location;
	const char *text = start;
	int length;

	while (scanner_isspace(*text))
		text++;
	if (flake_watch.length > 0)
		most = Min(most, flake_watch.length - (int) (text - start));
	length = flake_clipped_length(text, Max(most, 0));
	while (length > 0 && scanner_isspace(text[length - 1]))
		length--;
	return (FlakeString){text, length};
}

/* The statement's record needs the buffer, perhaps while an error is being handled. */
void
flake_watch_engage(void)
{
	if (!flake_watch.is_open || flake_watch.is_engaged || IsBinaryUpgrade)
		return;
	flake_history_buffer_attach();
	if (flake_watch.id == 0 && !RecoveryInProgress())
	{
		flake_watch.id = flake_next_id();
		flake_watch.id_counter = flake_last_id_counter();
	}
	flake_watch.is_engaged = true;
	flake_progress_reset();
	flake_profile_begin();
	flake_active_begin();
}

void
flake_watch_open_held(uint64 statement_id, const char *command)
{
	flake_watch = (FlakeWatch){.is_open = true,
							   .role = GetUserId(),
							   .started_at = GetCurrentTimestamp(),
							   .source = command,
							   .id = statement_id};
	flake_watch_engage();
}

void
flake_watch_close(void)
{
	if (flake_watch.is_engaged)
	{
		flake_waits_give_up();
		flake_active_end();
		closed.id = flake_watch.id;
		closed.blocked = flake_watch.blocked;
		closed.counts = flake_progress_own();
		closed.profile = flake_profile_end();
	}
	flake_watch.is_open = flake_watch.is_engaged = false;
}

void
flake_watch_describe(uint64 statement_id, FlakeHistoryRecord *record)
{
	if (statement_id == 0 || statement_id != closed.id)
		return;
	record->blocked = closed.blocked;
	record->partitions_total = closed.counts.of[FLAKE_COUNT_PARTITIONS_TOTAL];
	record->partitions_scanned = closed.counts.of[FLAKE_COUNT_PARTITIONS_SCANNED];
	record->bytes_spilled = closed.counts.of[FLAKE_COUNT_BYTES_SPILLED];
	record->profile = closed.profile;
}

/* A statement that writes in one command so has one id throughout. */
static uint64
id_for_anchor(Oid id_counter)
{
	flake_watch_engage();
	if (!flake_watch.is_engaged || flake_watch.is_id_taken || flake_watch.id_counter != id_counter)
		return 0;
	flake_watch.is_id_taken = true;
	return flake_watch.id;
}

void
flake_watch_init(void)
{
	flake_reserved_id_hook = id_for_anchor;
	flake_active_init();
	flake_waits_init();
}
