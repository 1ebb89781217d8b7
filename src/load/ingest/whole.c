/*
 * Building jsonb from the fields of records.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "src/base/datum.h"
#include "src/base/local_settings.h"
#include "src/load/ingest/whole.h"

typedef struct Member
{
	FlakeType type;
	FlakeVector vector;
	FmgrInfo to_jsonb;
} Member;

void
flake_prepare_polymorphic(Oid function, Oid type, Oid result_type, FmgrInfo *info)
{
	List *arguments = list_make1(makeNullConst(type, -1, InvalidOid));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) makeFuncExpr(function, result_type, arguments, InvalidOid,
											 InvalidOid, COERCE_EXPLICIT_CALL),
					   info);
}

static void
prepare_member(Member *member, Oid type, FlakeVector vector)
{
	member->type = flake_type(OidIsValid(type) ? type : TEXTOID);
	member->vector = vector;
	flake_prepare_polymorphic(F_TO_JSONB, member->type.oid, JSONBOID, &member->to_jsonb);
}

static Datum
member_jsonb(Member *member, int row, FlakeArena *arena)
{
	Datum value = flake_vector_datum(&member->type, &member->vector, row, arena);
	int level;

	if (member->type.oid == JSONBOID)
		return value;
	if (member->type.kind != FLAKE_FLOAT || extra_float_digits > 0)
		return FunctionCall1(&member->to_jsonb, value);

	/* The session's setting would cut digits off. */
	level = NewGUCNestLevel();
	flake_set_locally("extra_float_digits", "1");
	value = FunctionCall1(&member->to_jsonb, value);
	AtEOXact_GUC(true, level);
	return value;
}

static JsonbValue
member_value(Member *member, int row, FlakeArena *arena)
{
	JsonbValue value = {jbvNull};
	FlakeString text;
	Jsonb *jsonb;

	if (flake_vector_is_null(&member->vector, row))
		return value;
	switch (member->type.oid)
	{
		case TEXTOID:
			text = flake_vector_string(&member->vector, row);
			return (JsonbValue){jbvString,
								.val.string = {(int) text.length, unconstify(char *, text.data)}};
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return (JsonbValue){jbvNumeric,
								.val.numeric = int64_to_numeric(member->vector.ints[row])};
		default:
			jsonb = DatumGetJsonbP(member_jsonb(member, row, arena));
			if (!JsonbExtractScalar(&jsonb->root, &value))
				JsonbToJsonbValue(jsonb, &value);
			return value;
	}
}

static Datum
build_object(Member *members, const FlakeFieldName *names, int count, int row, FlakeArena *arena)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int index = 0; index < count; index++)
	{
		char *name = unconstify(char *, names[index].key);
		JsonbValue key = {jbvString, .val.string = {(int) strlen(name), name}};
		JsonbValue value = member_value(&members[index], row, arena);

		pushJsonbValue(&state, WJB_KEY, &key);
		pushJsonbValue(&state, WJB_VALUE, &value);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

static FlakeString
keep_jsonb(Datum jsonb, FlakeArena *arena)
{
	return flake_string_copy(flake_datum_bytes(&(FlakeType){JSONBOID, -1}, jsonb), arena);
}

FlakeVector
flake_whole_records(const FlakeFileSource *source, const FlakeFieldName *names)
{
	const FlakeFileReader *reader = source->reader;
	FlakeArena *arena = source->arena;
	FlakeString *records;
	Member *members;
	MemoryContext scratch;
	MemoryContext caller;
	bool *nulls;

	if (reader->has_documents)
		return flake_source_vector(source, 0);
	records = flake_arena_array(arena, FlakeString, source->batch.count);
	nulls = flake_arena_array(arena, bool, source->batch.count);
	members = palloc(reader->field_count * sizeof(Member));
	for (int index = 0; index < reader->field_count; index++)
		prepare_member(&members[index], reader->fields[index].type, source->batch.vectors[index]);

	scratch = AllocSetContextCreate(CurrentMemoryContext, "flake record", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (int row = 0; row < source->batch.count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		nulls[row] = source->faults.by_row[row] != NULL;
		records[row] =
			nulls[row]
				? flake_empty_string
				: keep_jsonb(build_object(members, names, reader->field_count, row, arena), arena);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	return (FlakeVector){FLAKE_BYTES, .nulls = source->faults.count > 0 ? nulls : NULL,
						 .strings = records};
}

FlakeVector
flake_values_as_jsonb(Oid type, const FlakeVector *values, int count, FlakeArena *arena)
{
	FlakeString *results = flake_arena_array(arena, FlakeString, count);
	Member member;

	prepare_member(&member, type, *values);
	for (int row = 0; row < count; row++)
		results[row] = flake_vector_is_null(values, row)
						   ? flake_empty_string
						   : keep_jsonb(member_jsonb(&member, row, arena), arena);
	return (FlakeVector){FLAKE_BYTES, .nulls = values->nulls, .strings = results};
}
