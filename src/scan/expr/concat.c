/*
 * concat and concat_ws. They take any number of arguments and skip NULLs, which no kernel does.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/text.h"

/* What the type's output function gives, or NULL for a type that has no kernel for that. */
static Expr *
printed(Expr *value)
{
	Oid type = exprType((Node *) value);
	CoerceViaIO *cast = makeNode(CoerceViaIO);

	if (IsA(value, Const) && ((Const *) value)->constisnull)
		return (Expr *) makeNullConst(TEXTOID, -1, InvalidOid);
	if (type == UNKNOWNOID && IsA(value, Const))
		return (Expr *) makeConst(
			TEXTOID, -1, InvalidOid, -1,
			CStringGetTextDatum(DatumGetCString(((Const *) value)->constvalue)), false, false);
	if (type == TEXTOID || type == VARCHAROID || type == BPCHAROID)
		return (Expr *) makeRelabelType(value, TEXTOID, -1, InvalidOid, COERCE_IMPLICIT_CAST);
	cast->arg = value;
	cast->resulttype = TEXTOID;
	return flake_text_cast_supported(cast) ? (Expr *) cast : NULL;
}

List *
flake_concat_args(const FuncExpr *source)
{
	List *args = NIL;
	ListCell *cell;

	if ((source->funcid != F_CONCAT && source->funcid != F_CONCAT_WS) || source->funcvariadic)
		return NIL;
	if (source->funcid == F_CONCAT)
		args = list_make1(
			makeConst(TEXTOID, -1, InvalidOid, -1, CStringGetTextDatum(""), false, false));
	foreach(cell, source->args)
	{
		args = lappend(args, printed(lfirst(cell)));
		if (llast(args) == NULL)
			return NIL;
	}
	return args;
}

static inline char *
append_row(char *to, const FlakeVector *parts, int count, FlakeString separator, int row)
{
	bool is_first = true;

	for (const FlakeVector *part = parts; part < parts + count; part++)
	{
		if (flake_vector_is_null(part, row))
			continue;
		if (!is_first)
			to = flake_append(to, separator);
		to = flake_append(to, part->strings[row]);
		is_first = false;
	}
	return to;
}

/* The first argument is the separator. */
static bool
evaluate_concat(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	int count = list_length(expr->args);
	FlakeVector *args = flake_arena_array(batch->arena, FlakeVector, count);
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);
	uint64 most_bytes = 0;
	char *next;

	for (int index = 0; index < count; index++)
	{
		const FlakeVector *arg = flake_evaluate(flake_arg(expr, index), batch);

		if (arg == NULL)
			return false;
		args[index] = flake_vector_flatten(arg, batch->count, batch->arena);
		most_bytes +=
			flake_total_length(args[index].strings, batch->count) * (index == 0 ? count : 1);
	}
	if (most_bytes > FLAKE_MOST_PRODUCED_BYTES)
		return flake_fall_back(expr, batch, result);
	next = flake_arena_alloc(batch->arena, most_bytes + FLAKE_BLOCK_BYTES);
	for (int row = 0; row < batch->count; row++)
	{
		const char *start = next;

		next = append_row(next, args + 1, count - 1, args[0].strings[row], row);
		strings[row] = flake_string_between(start, next);
	}
	*result = (FlakeVector){.kind = FLAKE_BYTES, .nulls = args[0].nulls, .strings = strings};
	return true;
}

/* Preparing the fallback checks the right to call the function. */
void
flake_init_concat(FlakeExpr *expr)
{
	flake_init_fallback(expr);
	expr->evaluate = evaluate_concat;
}
