/*
 * The setting flake.as_of, and what it forbids. The planner gives the point to each scan: see
 * src/scan/plan/past.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "postmaster/bgworker.h"
#include "tcop/utility.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/citus.h"
#include "src/am/past/as_of.h"
#include "src/am/past/scan.h"
#include "src/base/define_setting.h"
#include "src/base/tables.h"

#define SYNTAX_HINT                                                                                \
	"Give a time, an offset such as \"-5 min\", or \"before\" or \"after\" and a statement id."
#define RESET_HINT "Run RESET flake.as_of first."

/* A plan notes the setting among the items that it depends on. No system cache has this id. */
#define POINT_ITEM (-0x666D)

typedef struct Setting
{
	FlakePoint point; /* all zero for the present */
	bool is_invalid;
	bool is_default; /* of the server, the database or the role */
} Setting;

typedef enum TableKind
{
	TABLE_OTHER, /* no table, or one of a catalog */
	TABLE_WITH_PAST,
	TABLE_UNLOGGED_FLAKE,
	TABLE_WITHOUT_PAST
} TableKind;

static char *setting_text;
static Setting setting;
static bool is_defined;
static bool has_been_set;
static ExecutorStart_hook_type next_executor_start;

/* A default is for clients, and not for upkeep, tasks or a subscription's workers. */
static bool
is_ignored(const Setting *value)
{
	return value->is_default && MyBgworkerEntry != NULL && !IsParallelWorker();
}

/* A parallel worker parses the text again, when "now" or the time zone may have changed. */
static bool
pin_time(char **text, TimestampTz time)
{
	struct pg_tm parts;
	fsec_t fraction;
	int zone;
	char *pinned;

	if (TIMESTAMP_NOT_FINITE(time) || timestamp2tm(time, &zone, &parts, &fraction, NULL, NULL) != 0)
		return true;
	pinned = flake_setting_malloc(MAXDATELEN + 1);
	if (pinned == NULL)
		return false;
	EncodeDateTime(&parts, fraction, true, zone, NULL, USE_ISO_DATES, pinned);
	flake_setting_free(*text);
	*text = pinned;
	return true;
}

/*
 * Text from before the library was loaded can only draw a warning, after which the connection would
 * see the present. So it is kept, and fails each use.
 */
static bool
check_setting(char **text, void **extra, GucSource source)
{
	Setting parsed = {.is_default = source < PGC_S_CLIENT};

	if (is_ignored(&parsed))
		**text = '\0';
	if (**text != '\0' && !flake_parse_point(*text, &parsed.point))
	{
		GUC_check_errhint(SYNTAX_HINT);
		if (is_defined && !InitializingParallelWorker)
			return false;
		parsed = (Setting){.is_invalid = true, .is_default = parsed.is_default};
	}
	if (parsed.point.kind == FLAKE_POINT_TIME && !pin_time(text, parsed.point.value))
		return false;
	*extra = flake_setting_malloc(sizeof(Setting));
	if (*extra != NULL)
		*(Setting *) *extra = parsed;
	return *extra != NULL;
}

static void
assign_setting(const char *text, void *extra)
{
	Setting earlier = setting;

	setting = *(const Setting *) extra;
	has_been_set |= setting.point.kind != 0 || setting.is_invalid;
	if (setting.point.kind != earlier.point.kind || setting.point.value != earlier.point.value ||
		setting.is_invalid != earlier.is_invalid || setting.is_default != earlier.is_default)
		ResetPlanCache();
}

/* The server's own default reaches a background worker without being checked again. */
const FlakePoint *
flake_as_of(void)
{
	if (likely(setting.point.kind == 0 && !setting.is_invalid) || is_ignored(&setting))
		return NULL;
	if (setting.is_invalid)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for parameter \"flake.as_of\": \"%s\"", setting_text),
						errhint(SYNTAX_HINT)));
	return &setting.point;
}

/* pg_dump copies each partition by itself. */
FlakeManifest *
flake_as_of_manifest(Relation relation)
{
	const FlakePoint *point = RelationIsPermanent(relation) ? flake_as_of() : NULL;
	List *ancestors;

	if (point == NULL)
		return NULL;
	ancestors = relation->rd_rel->relispartition ? get_partition_ancestors(relation->rd_id) : NIL;
	return flake_member_at(relation, flake_point_time(*point),
						   ancestors != NIL ? llast_oid(ancestors) : InvalidOid);
}

static void
report_write(const char *action, Oid relation_id)
{
	ereport(ERROR, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
					errmsg("cannot %s flake table \"%s\" while flake.as_of is set", action,
						   get_rel_name(relation_id)),
					errhint(RESET_HINT)));
}

void
flake_refuse_write_in_past(Relation relation)
{
	if (!RelationUsesLocalBuffers(relation) && !OidIsValid(relation->rd_rel->relrewrite) &&
		flake_as_of() != NULL)
		report_write("change", RelationGetRelid(relation));
}

/* ALTER TABLE checks foreign keys by a plain query. A temporary table's are to its own kind. */
static bool
may_check_foreign_keys(const AlterTableStmt *command)
{
	Oid relation_id;

	if (command->objtype != OBJECT_TABLE)
		return command->objtype == OBJECT_TYPE;
	relation_id = RangeVarGetRelid(command->relation, NoLock, true);
	return OidIsValid(relation_id) && !isTempNamespace(get_rel_namespace(relation_id));
}

static bool
takes_rows_for_present(const Node *command)
{
	if (IsA(command, AlterTableStmt))
		return may_check_foreign_keys((const AlterTableStmt *) command);
	if (IsA(command, CreateTableAsStmt))
		return ((const CreateTableAsStmt *) command)->objtype == OBJECT_MATVIEW;
	return IsA(command, RefreshMatViewStmt);
}

void
flake_refuse_command_in_past(const Node *command)
{
	if ((setting.point.kind != 0 || setting.is_invalid) && takes_rows_for_present(command) &&
		flake_as_of() != NULL)
		ereport(ERROR, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
						errmsg("cannot execute %s while flake.as_of is set",
							   CreateCommandName(unconstify(Node *, command))),
						errdetail("It could take rows of the past for those of the present."),
						errhint(RESET_HINT)));
}

/* Without opening it, since the plan may have pruned it. */
static TableKind
kind_of(const RangeTblEntry *entry, Oid method_id)
{
	TableKind kind = TABLE_WITHOUT_PAST;
	Form_pg_class class;
	HeapTuple row;

	if (entry->rtekind != RTE_RELATION || entry->relid < FirstNormalObjectId ||
		entry->relkind == RELKIND_VIEW || entry->relkind == RELKIND_PARTITIONED_TABLE ||
		entry->relkind == RELKIND_SEQUENCE)
		return TABLE_OTHER;
	row = SearchSysCache1(RELOID, ObjectIdGetDatum(entry->relid));
	if (!HeapTupleIsValid(row))
		return TABLE_OTHER;
	class = (Form_pg_class) GETSTRUCT(row);
	if (class->relam == method_id && class->relpersistence != RELPERSISTENCE_TEMP)
		kind = class->relpersistence == RELPERSISTENCE_PERMANENT ? TABLE_WITH_PAST
																 : TABLE_UNLOGGED_FLAKE;
	else if (class->relnamespace == flake_extension_schema())
		kind = TABLE_OTHER;
	ReleaseSysCache(row);
	return kind;
}

static void
refuse_for_flake_table(const char *action, const RangeTblEntry *entry, Oid method_id)
{
	TableKind kind = kind_of(entry, method_id);

	if ((kind == TABLE_WITH_PAST || kind == TABLE_UNLOGGED_FLAKE) && flake_as_of() != NULL)
		report_write(action, entry->relid);
}

/* The check of a foreign key locks the row that it finds, and so reads the present. */
static void
refuse_changes(const PlannedStmt *statement, Oid method_id)
{
	ListCell *cell;

	foreach(cell, statement->resultRelations)
		refuse_for_flake_table("change", rt_fetch(lfirst_int(cell), statement->rtable), method_id);
	foreach(cell, InNoForceRLSOperation() ? NIL : statement->rowMarks)
	{
		const PlanRowMark *mark = lfirst(cell);

		if (RowMarkRequiresRowShareLock(mark->markType))
			refuse_for_flake_table("lock rows of", rt_fetch(mark->rti, statement->rtable),
								   method_id);
	}
}

static void
warn_of_mixed_times(const PlannedStmt *statement, Oid method_id)
{
	Oid present_id = InvalidOid;
	bool reads_past = false;
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		TableKind kind = kind_of(entry, method_id);

		reads_past |= kind == TABLE_WITH_PAST;

		/* A statement's target has a stronger lock. */
		if (kind > TABLE_WITH_PAST && entry->rellockmode < RowExclusiveLock &&
			!OidIsValid(present_id))
			present_id = entry->relid;
	}
	if (reads_past && OidIsValid(present_id) && flake_as_of() != NULL)
		ereport(WARNING,
				(errmsg("flake.as_of does not apply to table \"%s\"", get_rel_name(present_id)),
				 errdetail("The query combines its present rows with other tables' past.")));
}

/* 0 for the present. */
static uint32
point_hash(void)
{
	return setting.point.kind != 0
			   ? hash_bytes((const unsigned char *) &setting.point, sizeof(FlakePoint)) | 1
			   : 0;
}

static uint32
planned_point_hash(List *items)
{
	ListCell *cell;

	foreach(cell, items)
		if (lfirst_node(PlanInvalItem, cell)->cacheId == POINT_ITEM)
			return lfirst_node(PlanInvalItem, cell)->hashValue;
	return 0;
}

void
flake_note_planned_point(List **items)
{
	PlanInvalItem *item;

	if (setting.point.kind == 0 || planned_point_hash(*items) != 0)
		return;
	item = makeNode(PlanInvalItem);
	item->cacheId = POINT_ITEM;
	item->hashValue = point_hash();
	*items = lappend(*items, item);
}

/* Before 18, an SQL function keeps its plans outside the plan cache, for all calls in a query. */
static void
refuse_outdated_plan(const PlannedStmt *statement, Oid method_id)
{
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rellockmode < RowExclusiveLock && kind_of(entry, method_id) == TABLE_WITH_PAST)
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("flake.as_of has changed since this query of table \"%s\" was planned",
							get_rel_name(entry->relid)),
					 errdetail("An SQL function plans all its queries when it is first called."),
					 errhint("Write the function in PL/pgSQL, or use flake.at().")));
	}
}

/* Citus plans a query of one shard without PostgreSQL's planner, and so without flake's. */
static void
refuse_citus_tables(const PlannedStmt *statement, Oid method_id)
{
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->relkind == RELKIND_PARTITIONED_TABLE ||
			kind_of(entry, method_id) == TABLE_WITH_PAST)
			flake_refuse_citus_table(entry->relid, "Reset flake.as_of.");
	}
}

static void
check_plan(const PlannedStmt *statement)
{
	bool is_set = setting.point.kind != 0 || setting.is_invalid;
	bool is_outdated = planned_point_hash(statement->invalItems) != point_hash();
	Oid method_id;

	if ((!is_set && !is_outdated) || !OidIsValid(flake_extension_schema()))
		return;
	method_id = get_table_am_oid("flake", false);
	if (is_set)
	{
		refuse_changes(statement, method_id);
		refuse_citus_tables(statement, method_id);
	}
	if (is_outdated)
		refuse_outdated_plan(statement, method_id);
	warn_of_mixed_times(statement, method_id);
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (has_been_set && !(flags & EXEC_FLAG_EXPLAIN_ONLY) && !IsParallelWorker())
		check_plan(query->plannedstmt);
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
flake_as_of_init(void)
{
	DefineCustomStringVariable("flake.as_of", "Sets the point at which queries see flake tables.",
							   "An empty string means the present.", &setting_text, "", PGC_USERSET,
							   GUC_EXPLAIN, check_setting, assign_setting, NULL);
	is_defined = true;
}

void
flake_as_of_hooks_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
