/*
 * Calling PostgreSQL's functions as its executor would.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "src/base/compat.h"
#include "src/scan/expr/function.h"

bool
flake_may_be_volatile(Node *expr)
{
	return contain_volatile_functions(expr) || contain_subplans(expr);
}

void
flake_check_execute(Oid function, Oid role)
{
	AclResult result = flake_function_aclcheck(function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result,
					   get_func_prokind(function) == PROKIND_AGGREGATE ? OBJECT_AGGREGATE
																	   : OBJECT_FUNCTION,
					   get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

FunctionCallInfo
flake_prepare_call(FmgrInfo *info, Oid function, Expr *call, int count, Oid collation)
{
	FunctionCallInfo arguments = palloc0(SizeForFunctionCallInfo(count));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) call, info);
	InitFunctionCallInfoData(*arguments, info, count, collation, NULL, NULL);
	return arguments;
}
