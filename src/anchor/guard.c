/*
 * The guard's verdict.
 */
#include "postgres.h"

#include "src/anchor/guard.h"
#include "src/anchor/instance.h"
#include "src/anchor/stats.h"
#include "src/base/settings.h"

void
flake_guard_reject_once(bool *is_counted, const char *message, const char *detail, const char *hint)
{
	bool is_enforced = flake_anchor_guard == FLAKE_SWITCH_ENFORCE;

	if (flake_anchor_guard == FLAKE_SWITCH_OFF || (*is_counted && !is_enforced))
		return;
	if (!*is_counted)
		flake_anchor_count(FLAKE_GUARD_REJECTIONS, 1);
	*is_counted = true;
	ereport(
		is_enforced ? ERROR : WARNING,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("%s", message),
		 errdetail("%s", detail),
		 errhint("%s", is_enforced ? hint
								   : "It commits anyway, because flake.anchor_guard is dry_run.")));
}

void
flake_guard_reject(const char *message, const char *detail, const char *hint)
{
	bool is_counted = false;

	flake_guard_reject_once(&is_counted, message, detail, hint);
}

void
flake_guard_reject_stranger(uint64 statement_id)
{
	flake_guard_reject("this connection does not own a statement that it is about to commit",
					   psprintf("Instance " UINT64_FORMAT
								" does not hold the anchor of statement " UINT64_FORMAT ".",
								flake_instance_id(), statement_id),
					   "The transaction is rolled back. Only the owner may finish it.");
}
