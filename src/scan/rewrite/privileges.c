/*
 * The executor checks privileges for what is in the plan. Which parts that never run are in it
 * differs between a subquery and a join, so only a statement that has all privileges is rewritten.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/scan/rewrite/scope.h"

static bool
may_select_column(Oid table, AttrNumber column, Oid role)
{
	if (column == InvalidAttrNumber)
		return pg_attribute_aclcheck_all(table, role, ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
	return pg_attribute_aclcheck(table, column, role, ACL_SELECT) == ACLCHECK_OK;
}

/* Other privileges are for a statement's target, which is in any plan. */
static bool
may_select(const FlakeTableAccess *access)
{
	Oid role = OidIsValid(access->checkAsUser) ? access->checkAsUser : GetUserId();
	int member = -1;

	if (!(access->requiredPerms & ACL_SELECT) ||
		pg_class_aclcheck(access->relid, role, ACL_SELECT) == ACLCHECK_OK)
		return true;
	while ((member = bms_next_member(access->selectedCols, member)) >= 0)
	{
		if (!may_select_column(access->relid,
							   (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber), role))
			return false;
	}
	return pg_attribute_aclcheck_all(access->relid, role, ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK;
}

bool
flake_may_execute(Oid function)
{
	return flake_function_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

static bool
is_forbidden_function(Oid function, void *unused)
{
	return !flake_may_execute(function);
}

static bool
lacks_privilege(Node *node, void *unused)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return check_functions_in_node(node, is_forbidden_function, NULL) ||
			   expression_tree_walker(node, lacks_privilege, NULL);
	foreach(cell, flake_table_accesses((Query *) node))
	{
		if (!may_select(lfirst(cell)))
			return true;
	}
	return query_tree_walker((Query *) node, lacks_privilege, NULL, 0);
}

static void
forget_plans(Datum unused, int cache, uint32 hash)
{
	ResetPlanCache();
}

/* PostgreSQL plans again after a GRANT on an object, but not when a role's memberships change. */
static void
watch_roles(void)
{
	static bool is_watching;

	if (is_watching)
		return;
	is_watching = true;
	CacheRegisterSyscacheCallback(AUTHOID, forget_plans, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_plans, 0);
	CacheRegisterSyscacheCallback(DATABASEOID, forget_plans, 0);
}

bool
flake_has_privileges(FlakeRewrite *rewrite)
{
	if (rewrite->depends_on_role)
		return rewrite->has_privileges;
	watch_roles();
	rewrite->depends_on_role = true;
	rewrite->has_privileges = !lacks_privilege((Node *) rewrite->statement, NULL);
	return rewrite->has_privileges;
}
