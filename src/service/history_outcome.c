/*
 * Making records, the open ones, and the error that ends them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "src/anchor/anchor.h"
#include "src/anchor/counter.h"
#include "src/anchor/supervision.h"
#include "src/base/compat.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/history_buffer.h"
#include "src/service/history_outcome.h"
#include "src/service/mask.h"
#include "src/service/monitor/watch.h"
#include "src/service/redact.h"

/* Of one transaction's records. They all enter the buffer at once, and must leave others room. */
#define MOST_OPEN_BYTES (4 * 1024 * 1024)

typedef struct OpenRecord
{
	dlist_node link;
	SubTransactionId subtransaction;
	Oid id_counter;
	uint64 earlier_anchors;
	uint64 last_anchor;
	Size bytes;
	char packed[FLEXIBLE_ARRAY_MEMBER];
} OpenRecord;

static MemoryContext open_context;
static dlist_head open_records = DLIST_STATIC_INIT(open_records);
static Size open_bytes;
static uint64 last_recorded_id;

static struct
{
	int code; /* or 0 */
	Oid role;
	bool is_users;
	char message[FLAKE_HISTORY_ERROR_BYTES + 1];
} last_error;

void
flake_outcome_init(void)
{
	open_context = AllocSetContextCreate(TopMemoryContext, "flake history", ALLOCSET_DEFAULT_SIZES);
}

/* Errors */

/* It also goes to the records of earlier statements, whose texts do not tell what is secret. */
void
flake_outcome_note_error(const ErrorData *error)
{
	const char *message =
		flake_redact_message(error->message != NULL ? error->message : "", debug_query_string);

	last_error.code = error->sqlerrcode;
	last_error.role = GetOuterUserId();
	last_error.is_users = flake_is_users_error(error);
	strlcpy(last_error.message, message,
			flake_clipped_length(message, FLAKE_HISTORY_ERROR_BYTES) + 1);
}

bool
flake_outcome_has_error(void)
{
	return last_error.code != 0;
}

static void
add_error(FlakeHistoryRecord *record)
{
	record->error_code = last_error.code;
	record->is_users_error = last_error.code != 0 && last_error.is_users;
	record->error = flake_record_text(last_error.code != 0 ? last_error.message : NULL);
}

void
flake_outcome_forget_error(void)
{
	last_error.code = 0;
}

/* Records */

/* The record is that of the anchors after this number, as it will be if they commit. */
static void
keep_open(const FlakeHistoryRecord *record, uint64 earlier_anchors)
{
	Size bytes = flake_record_bytes(record);
	OpenRecord *open = NULL;

	if (open_bytes + sizeof(OpenRecord) + bytes <= MOST_OPEN_BYTES)
		open =
			MemoryContextAllocExtended(open_context, sizeof(OpenRecord) + bytes, MCXT_ALLOC_NO_OOM);
	if (open == NULL)
	{
		flake_history_buffer_count_dropped(1);
		return;
	}
	*open = (OpenRecord){.subtransaction = GetCurrentSubTransactionId(),
						 .id_counter = record->id_counter,
						 .earlier_anchors = earlier_anchors,
						 .last_anchor = flake_anchor_newest_number(),
						 .bytes = bytes};
	flake_record_pack(record, open->packed);
	open_bytes += sizeof(OpenRecord) + bytes;
	dlist_push_tail(&open_records, &open->link);
}

void
flake_outcome_record(const FlakeStatementEnd *end)
{
	FlakeAnchorSummary anchors = {flake_watch.id, 0, flake_watch.id_counter,
								  FLAKE_ANCHOR_COMMITTED};
	FlakeWarehouseUse use = flake_warehouse_take_use();
	FlakeHistoryRecord record;

	/* As when it has used only a warehouse. */
	if (flake_watch.id == 0)
		flake_history_buffer_attach();
	if (flake_anchor_newest_number() > end->earlier_anchors)
		anchors = flake_anchor_summarize(end->earlier_anchors, end->has_failed);
	record = (FlakeHistoryRecord){
		.statement_id = anchors.statement_id,
		.first_id = flake_watch.id != anchors.statement_id ? flake_watch.id : 0,
		.instance_id = anchors.instance_id,
		.id_counter = anchors.id_counter,
		.started_at = flake_service_time(flake_watch.started_at),
		.elapsed = Max(end->time - flake_watch.started_at, 0),
		.queued = use.queued,
		.rows = end->rows,
		.role = flake_watch.role,
		.pid = MyProcPid,
		.outcome = end->has_failed							  ? FLAKE_ENDING_FAILED
				   : anchors.fate == FLAKE_ANCHOR_ROLLED_BACK ? FLAKE_ENDING_ROLLED_BACK
															  : FLAKE_ENDING_SUCCEEDED,
		.query = flake_watch_text(FLAKE_HISTORY_QUERY_BYTES),
		.warehouse = flake_record_text(NameStr(use.name))};
	flake_watch_describe(flake_watch.id, &record);
	last_recorded_id = record.statement_id;
	if (end->has_failed)
		add_error(&record);
	if (anchors.fate == FLAKE_ANCHOR_OPEN)
		keep_open(&record, end->earlier_anchors);
	else
		flake_history_buffer_add(&record);
}

FLAKE_SQL_FUNCTION(flake_last_query_id);

Datum
flake_last_query_id(PG_FUNCTION_ARGS)
{
	if (last_recorded_id == 0)
		PG_RETURN_NULL();
	flake_flush_ids();
	PG_RETURN_INT64((int64) last_recorded_id);
}

bool
flake_outcome_is_awaited(void)
{
	return !dlist_is_empty(&open_records);
}

void
flake_outcome_read(FlakeRecordVisitor visit, void *argument)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &open_records)
	{
		const OpenRecord *open = dlist_container(OpenRecord, link, iterator.cur);

		flake_records_visit(open->packed, open->bytes, visit, argument);
	}
}

static void
leave_changed(const OpenRecord *open, FlakeEnding outcome)
{
	FlakeHistoryRecord record;

	flake_record_unpack(open->packed, open->bytes, &record);
	record.id_counter = open->id_counter;
	record.outcome = outcome;

	/* Another role's error is not for this one to read. */
	if (outcome == FLAKE_ENDING_ROLLED_BACK && last_error.role == record.role)
		add_error(&record);
	if (outcome == FLAKE_ENDING_PREPARED)
		record.prepared_xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	flake_history_buffer_add(&record);
}

static void
close_record(OpenRecord *open, FlakeEnding outcome)
{
	if (outcome != FLAKE_ENDING_ROLLED_BACK &&
		flake_anchor_any_disowned(open->earlier_anchors, open->last_anchor))
		outcome = FLAKE_ENDING_DISOWNED;
	if (outcome == FLAKE_ENDING_SUCCEEDED)
		flake_history_buffer_add_packed(open->packed, open->bytes, open->id_counter);
	else
		leave_changed(open, outcome);
	dlist_delete(&open->link);
	open_bytes -= sizeof(OpenRecord) + open->bytes;
	pfree(open);
}

void
flake_outcome_decide(SubTransactionId subtransaction, FlakeEnding outcome)
{
	bool has_many = open_bytes > ALLOCSET_DEFAULT_INITSIZE;

	while (flake_outcome_is_awaited())
	{
		OpenRecord *open = subtransaction == TopSubTransactionId
							   ? dlist_head_element(OpenRecord, link, &open_records)
							   : dlist_tail_element(OpenRecord, link, &open_records);

		if (open->subtransaction < subtransaction)
			break;
		close_record(open, outcome);
	}
	if (has_many && !flake_outcome_is_awaited())
		MemoryContextReset(open_context);
	last_error.code = 0;
}
