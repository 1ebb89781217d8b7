/*
 * The library's entry point, and the order of all that happens at the end of a transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"

#include "src/am/callbacks.h"
#include "src/am/cluster/background.h"
#include "src/am/cluster/reliance.h"
#include "src/am/crypt/leaks.h"
#include "src/am/index/index.h"
#include "src/am/lock.h"
#include "src/am/lookup_cache.h"
#include "src/am/object/cleaner.h"
#include "src/am/object/stage_ddl.h"
#include "src/am/object/storage.h"
#include "src/am/options.h"
#include "src/am/past/as_of.h"
#include "src/am/past/alarm.h"
#include "src/am/past/missing.h"
#include "src/am/past/succession.h"
#include "src/am/publish.h"
#include "src/am/upkeep/upkeep.h"
#include "src/am/write.h"
#include "src/anchor/anchor.h"
#include "src/anchor/supervision.h"
#include "src/base/heap_trim.h"
#include "src/base/settings.h"
#include "src/base/version.h"
#include "src/catalog/cache.h"
#include "src/history/stream/streams.h"
#include "src/history/travel/at.h"
#include "src/history/undrop/capture.h"
#include "src/load/copy/copy.h"
#include "src/load/ingest/forget.h"
#include "src/scan/node.h"
#include "src/scan/plan/plan.h"
#include "src/scan/rewrite/cte_copies.h"
#include "src/scan/sink/sink.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/bypass.h"
#include "src/service/detached/runner.h"
#include "src/service/history_buffer.h"
#include "src/service/history_capture.h"
#include "src/service/launcher.h"
#include "src/service/monitor/profile.h"
#include "src/skew/trace.h"
#include "src/store/cache/directory.h"
#include "src/store/claims.h"
#include "src/store/crypt/function_rows.h"
#include "src/store/crypt/keys.h"
#include "src/store/home.h"
#include "src/store/overflow/overflow.h"
#include "src/store/s3/client.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

/* Deferred triggers have fired and held cursors are stored. An error still aborts the transaction.
 */
static void
before_commit(void)
{
	flake_cursors_before_commit();
	flake_purged_streams_before_commit();
	flake_publish_write_buffers();
	flake_runner_before_commit();
	flake_anchor_check();
	flake_publish_records();
	flake_upkeep_publish();
	flake_publish_holders();
	flake_stage_ddl_before_commit();
	flake_restore_missing_values();
}

static void
end_transaction(bool aborted)
{
	flake_pending_end_transaction();
	flake_publish_end_transaction();
	flake_succession_end_transaction();
	flake_missing_end_transaction();
	flake_homes_end_transaction();
	flake_stage_ddl_end_transaction();
	flake_cursors_end_transaction();
	flake_purged_streams_end_transaction();
	flake_alarm_end_transaction(aborted);
	flake_anchor_end_transaction(aborted);
	flake_claims_end_transaction();
	flake_forget_locks();
	flake_reliance_end_transaction();
	flake_history_buffer_end_transaction(aborted);
	flake_supervision_end_transaction(aborted);
	flake_heap_trim_if_due();
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	flake_warehouse_on_transaction(event);
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			before_commit();
			break;
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			flake_capture_end_transaction(event);
			flake_upkeep_end_transaction(event == XACT_EVENT_COMMIT);
			flake_cluster_end_transaction(event == XACT_EVENT_COMMIT);
			end_transaction(false);
			if (event == XACT_EVENT_PREPARE)
				flake_keys_after_rollback();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			flake_capture_end_transaction(event);
			flake_upkeep_end_transaction(false);
			flake_cluster_end_transaction(false);
			end_transaction(true);
			flake_keys_after_rollback();
			break;
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction,
						SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
		flake_claims_end_subtransaction(subtransaction, parent, false);
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	flake_warehouse_leave_if_outermost();
	flake_claims_end_subtransaction(subtransaction, parent, true);
	flake_forget_locks();
	flake_pending_abort_subtransaction(subtransaction);
	flake_succession_abort_subtransaction(subtransaction);
	flake_missing_abort_subtransaction(subtransaction);
	flake_cursors_abort_subtransaction(subtransaction);
	flake_purged_streams_abort_subtransaction(subtransaction);
	flake_upkeep_abort_subtransaction(subtransaction);
	flake_stage_ddl_abort_subtransaction(subtransaction);
	flake_capture_abort_subtransaction(subtransaction);
	flake_anchor_abort_subtransaction(subtransaction);
	flake_keys_after_rollback();
}

void
_PG_init(void)
{
	flake_version_check();
	flake_bypass_note_hooks();
	flake_as_of_init();
	flake_storage_init();
	flake_cleaner_init();
	flake_s3_init();
	flake_overflow_init();
	flake_keys_init();
	flake_disk_cache_init();
	flake_warehouse_setting_init();
	flake_profile_init();
	flake_lookup_cache_init();
	flake_cte_copies_init();
	flake_settings_init();
	flake_cache_init();
	flake_copy_init(flake_load_history_init(flake_am_init()));
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	flake_hooks_init();
	flake_as_of_hooks_init();
	flake_at_init();
	flake_missing_init();
	flake_undrop_init();
	flake_options_init();
	flake_leaks_init();
	flake_function_rows_init();
	flake_stage_ddl_init();
	flake_index_methods_init();
	flake_prefetch_init();
	flake_node_init();
	flake_planner_init();
	flake_sink_init();
	flake_trace_init();
	flake_streams_init();
	flake_warehouse_hooks_init();
	flake_history_buffer_init();
	flake_capture_init();
	flake_bypass_init(on_transaction_event);
	flake_launcher_init();
}
