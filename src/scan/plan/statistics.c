/*
 * Makes up pg_statistic rows from the summaries of a table's partitions.
 *
 * ANALYZE knows more, such as common values, so its row is left to the planner while it describes
 * the table. The rows made here are kept with the manifest that they describe.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "utils/attoptcache.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "src/am/handler.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/scan/plan/domain.h"
#include "src/scan/plan/histogram.h"
#include "src/scan/plan/past.h"
#include "src/scan/plan/planning.h"
#include "src/scan/plan/selectivity.h"
#include "src/scan/plan/statistics.h"

/* ANALYZE's row is stale once the number of rows has changed by this share. */
#define STALE_SHARE 0.1

/* A sketch is off by 6.5% on average, so a column with this share of distinct values is unique. */
#define UNIQUE_SHARE 0.85

/* As in ANALYZE, distinct values above this share of the rows are taken to grow with the table. */
#define GROWING_SHARE 0.1

/* The partitions that are looked at for a width alone. */
#define WIDTH_SAMPLES 16

/* Everything that a row depends on. It has no padding, because it is hashed as bytes. */
typedef struct RowKey
{
	const FlakeManifest *manifest;
	Oid relation;
	int32 attribute;
	Oid type;
	Oid collation;
	float4 analyzed_rows;  /* negative without a row from ANALYZE that is fresh */
	float4 fixed_distinct; /* the column's option n_distinct */
} RowKey;

typedef struct CachedRow
{
	RowKey key;
	HeapTuple row; /* in the manifest's context; NULL if ANALYZE's is better */
} CachedRow;

/* Removes a row from the cache when its manifest goes. */
typedef struct Eviction
{
	MemoryContextCallback callback;
	RowKey key;
} Eviction;

/* One column over all partitions. */
typedef struct Profile
{
	FlakeValueSpan *spans;
	double rows;
	double values;
	double distinct;
} Profile;

static get_relation_stats_hook_type next_stats_hook = NULL;
static get_attavgwidth_hook_type next_width_hook = NULL;
static HTAB *cached_rows = NULL;

static bool
find_chunk(const FlakePartition *partition, AttrNumber attribute, FlakeChunkInfo *info, int *index)
{
	*index = partition->summary ? flake_summary_find(partition->summary, flake_column_id(attribute))
								: -1;
	if (*index >= 0)
		flake_summary_chunk(partition->summary, *index, info);
	return *index >= 0;
}

int32
flake_mean_width(const FlakeManifest *manifest, Form_pg_attribute attribute)
{
	int step = manifest->count / WIDTH_SAMPLES + 1;
	double bytes = 0;
	double values = 0;

	if (attribute->attlen > 0)
		return attribute->attlen;
	for (int position = 0; position < manifest->count; position += step)
	{
		const FlakePartition *partition = &manifest->partitions[position];
		FlakeChunkInfo info;
		int index;

		if (!find_chunk(partition, attribute->attnum, &info, &index))
			continue;
		bytes += (double) info.value_bytes;
		values += partition->ref.rows - info.null_count;
	}
	if (values == 0)
		return 0;
	bytes /= values;
	return (int32) rint(bytes + (bytes < VARATT_SHORT_MAX ? VARHDRSZ_SHORT : VARHDRSZ));
}

static Profile
profile_column(Relation relation, const FlakeManifest *manifest, AttrNumber attribute)
{
	Profile profile = {.spans = MemoryContextAllocHuge(CurrentMemoryContext,
													   sizeof(FlakeValueSpan) * manifest->count)};
	FlakeSketch sketch = {0};
	bool has_default = false;

	for (int position = 0; position < manifest->count; position++)
	{
		const FlakePartition *partition = &manifest->partitions[position];
		FlakeValueSpan *span = &profile.spans[position];
		FlakeChunkInfo info;
		int index;

		CHECK_FOR_INTERRUPTS();
		if (find_chunk(partition, attribute, &info, &index))
		{
			span->zone = info.zone;
			span->values =
				partition->visible_rows * (1 - (double) info.null_count / partition->ref.rows);
			flake_summary_merge_sketch(partition->summary, index, &sketch);
		}
		else
		{
			flake_partition_zone(relation, partition, attribute, &span->zone);
			span->values = span->zone.has_values ? partition->visible_rows : 0;
			has_default |= span->zone.has_values;
		}
		profile.rows += partition->visible_rows;
		profile.values += span->values;
	}
	profile.distinct = rint(flake_sketch_estimate(&sketch)) + (has_default ? 1 : 0);
	return profile;
}

static FlakeZone
merge_spans(const FlakeValueSpan *spans, int count)
{
	FlakeZone zone = spans[0].zone;

	for (int index = 1; index < count; index++)
		flake_zone_merge(&zone, &spans[index].zone);
	return zone;
}

/* In the form of pg_statistic.stadistinct. */
static float4
distinct_statistic(const Profile *profile, int span_count)
{
	FlakeZone zone = merge_spans(profile->spans, span_count);
	double distinct = profile->distinct;

	if (distinct >= UNIQUE_SHARE * profile->values)
		distinct = profile->values;
	if (zone.has_bounds && zone.kind == FLAKE_INT)
		distinct = Min(distinct, (double) ((int128) zone.max.integer - zone.min.integer + 1));
	return (float4) (distinct > GROWING_SHARE * profile->rows ? -distinct / profile->rows
															  : distinct);
}

static bool
lies_above(const FlakeZone *zone, const FlakeZone *other)
{
	if (!zone->has_bounds || !other->has_bounds || zone->kind != other->kind ||
		zone->scale != other->scale)
		return false;
	if (zone->kind == FLAKE_BYTES)
		return flake_string_compare(zone->min.bytes, other->max.bytes) > 0;
	if (zone->kind == FLAKE_FLOAT)
		return zone->min.real > other->max.real;
	return zone->min.integer > other->max.integer;
}

/*
 * Did a load since ANALYZE bring values beyond all earlier ones, such as a new day? However few its
 * rows, queries ask for them, and ANALYZE's row says that there are none.
 */
static bool
has_outgrown_analyze(const FlakeManifest *manifest, const Profile *profile, double analyzed_rows)
{
	int analyzed = 0;
	FlakeZone known;

	for (double rows = 0; analyzed < manifest->count && (float4) rows < analyzed_rows; analyzed++)
		rows += manifest->partitions[analyzed].visible_rows;
	known = merge_spans(profile->spans, analyzed);
	for (int index = analyzed; index < manifest->count; index++)
		if (lies_above(&profile->spans[index].zone, &known) ||
			lies_above(&known, &profile->spans[index].zone))
			return true;
	return false;
}

/* "histogram" may be NULL. */
static HeapTuple
form_row(const FormData_pg_statistic *head, ArrayType *histogram, Oid type, Oid collation)
{
	Datum values[Natts_pg_statistic] = {0};
	bool nulls[Natts_pg_statistic] = {0};
	Relation catalog;
	HeapTuple row;

	values[Anum_pg_statistic_starelid - 1] = ObjectIdGetDatum(head->starelid);
	values[Anum_pg_statistic_staattnum - 1] = Int16GetDatum(head->staattnum);
	values[Anum_pg_statistic_stanullfrac - 1] = Float4GetDatum(head->stanullfrac);
	values[Anum_pg_statistic_stawidth - 1] = Int32GetDatum(head->stawidth);
	values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum(head->stadistinct);
	for (int slot = 0; slot < STATISTIC_NUM_SLOTS; slot++)
	{
		nulls[Anum_pg_statistic_stanumbers1 - 1 + slot] = true;
		nulls[Anum_pg_statistic_stavalues1 - 1 + slot] = true;
	}
	if (histogram != NULL)
	{
		values[Anum_pg_statistic_stakind1 - 1] = Int16GetDatum(STATISTIC_KIND_HISTOGRAM);
		values[Anum_pg_statistic_staop1 - 1] =
			ObjectIdGetDatum(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr);
		values[Anum_pg_statistic_stacoll1 - 1] = ObjectIdGetDatum(collation);
		values[Anum_pg_statistic_stavalues1 - 1] = PointerGetDatum(histogram);
		nulls[Anum_pg_statistic_stavalues1 - 1] = false;
	}

	catalog = table_open(StatisticRelationId, AccessShareLock);
	row = heap_form_tuple(RelationGetDescr(catalog), values, nulls);
	table_close(catalog, AccessShareLock);
	return row;
}

static HeapTuple
form_profile_row(const RowKey *key, Form_pg_attribute attribute, const Profile *profile)
{
	const FlakeManifest *manifest = key->manifest;
	FormData_pg_statistic head = {
		.starelid = key->relation,
		.staattnum = attribute->attnum,
		.stanullfrac = (float4) (1 - profile->values / profile->rows),
		.stawidth = flake_mean_width(manifest, attribute),
		.stadistinct = key->fixed_distinct != 0 ? key->fixed_distinct
												: distinct_statistic(profile, manifest->count),
	};

	return form_row(&head,
					flake_histogram(key->type, key->collation, profile->spans, manifest->count),
					key->type, key->collation);
}

/* A row that holds no value, and so needs no privilege. NULL if nothing is known. */
static HeapTuple
form_domain_row(FlakeDomain domain, double rows)
{
	FormData_pg_statistic head = {
		.stanullfrac = (float4) domain.null_share,
		.stadistinct = (float4) (rows > 0 ? Min(domain.remaining, rows) : domain.remaining),
	};

	return domain.remaining > 0 ? form_row(&head, NULL, InvalidOid, InvalidOid) : NULL;
}

/* The result is in the manifest's context. */
static HeapTuple
make_row(Relation relation, Form_pg_attribute attribute, const RowKey *key)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake statistics", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Profile profile = profile_column(relation, key->manifest, attribute->attnum);
	HeapTuple row = NULL;

	if (key->analyzed_rows < 0 || has_outgrown_analyze(key->manifest, &profile, key->analyzed_rows))
		row = form_profile_row(key, attribute, &profile);
	MemoryContextSwitchTo(key->manifest->context);
	row = heap_copytuple(row);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return row;
}

static void
evict_row(void *key)
{
	hash_search(cached_rows, key, HASH_REMOVE, NULL);
}

static HeapTuple
cached_row(Relation relation, Form_pg_attribute attribute, const RowKey *key)
{
	CachedRow *entry;
	Eviction *eviction;
	HeapTuple row;

	if (cached_rows == NULL)
		cached_rows =
			hash_create("flake statistics", 64,
						&(HASHCTL){.keysize = sizeof(RowKey), .entrysize = sizeof(CachedRow)},
						HASH_ELEM | HASH_BLOBS);
	entry = hash_search(cached_rows, key, HASH_FIND, NULL);
	if (entry != NULL)
		return entry->row;

	row = make_row(relation, attribute, key);
	eviction = MemoryContextAlloc(key->manifest->context, sizeof(Eviction));
	*eviction = (Eviction){.callback = {.func = evict_row, .arg = &eviction->key}, .key = *key};
	MemoryContextRegisterResetCallback(key->manifest->context, &eviction->callback);
	entry = hash_search(cached_rows, key, HASH_ENTER, NULL);
	return entry->row = row;
}

/* The table's rows at its last ANALYZE, or -1 if that is stale or left nothing about the column. */
static float4
analyzed_rows(Relation relation, AttrNumber attribute, double rows)
{
	float4 analyzed = relation->rd_rel->reltuples;

	if (fabs(rows - analyzed) > STALE_SHARE * analyzed ||
		!SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(relation)),
							   Int16GetDatum(attribute), BoolGetDatum(false)))
		return -1;
	return analyzed;
}

/* A copy of the row for a column, or NULL to leave it to pg_statistic. */
static HeapTuple
column_row(const RelOptInfo *rel, Relation relation, AttrNumber number)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), number - 1);
	AttributeOpts *options = get_attribute_options(RelationGetRelid(relation), number);
	uint64 other_rows;
	const FlakeManifest *manifest = flake_statistics_manifest(rel, relation, &other_rows);
	RowKey key = {
		.manifest = manifest,
		.relation = RelationGetRelid(relation),
		.attribute = number,
		.type = attribute->atttypid,
		.collation = attribute->attcollation,
		.analyzed_rows = analyzed_rows(relation, number, (double) (manifest->rows + other_rows)),
		.fixed_distinct = options != NULL ? (float4) options->n_distinct : 0,
	};

	if (manifest->count == 0)
		return NULL;
	return heap_copytuple(cached_row(relation, attribute, &key));
}

/* The relation, if it is a flake table with this user column. The planner has locked it. */
static Relation
open_flake_table(Oid relation_oid, AttrNumber attribute)
{
	Relation relation = attribute >= 1 ? RelationIdGetRelation(relation_oid) : NULL;

	if (relation == NULL)
		return NULL;
	if (flake_is_table(relation) && attribute <= RelationGetNumberOfAttributes(relation))
		return relation;
	RelationClose(relation);
	return NULL;
}

/* The index of a range table entry, or 0. */
static int
entry_index(const PlannerInfo *root, const RangeTblEntry *entry, const RelOptInfo *likely_rel)
{
	int index = likely_rel != NULL ? (int) likely_rel->relid : 0;

	if (index < root->simple_rel_array_size && root->simple_rte_array[index] == entry)
		return index;
	for (index = root->simple_rel_array_size - 1; index > 0; index--)
		if (root->simple_rte_array[index] == entry)
			break;
	return index;
}

/* Inline rows have no summaries, so a tiny table's values are counted. */
static HeapTuple
table_row(PlannerInfo *root, RelOptInfo *rel, Oid table, AttrNumber attribute)
{
	Relation relation = open_flake_table(table, attribute);
	HeapTuple row;

	if (relation == NULL)
		return NULL;
	row = column_row(rel, relation, attribute);
	if (row == NULL && (rel->amflags & FLAKE_REL_IS_SMALL) &&
		analyzed_rows(relation, attribute, rel->tuples) < 0)
		row = form_domain_row((FlakeDomain){.remaining = flake_distinct_rows(
												root, rel, bms_make_singleton(attribute))},
							  rel->tuples);
	RelationClose(relation);
	return row;
}

static bool
has_engine_child(PlannerInfo *root, const RelOptInfo *parent)
{
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		const AppendRelInfo *link = lfirst(cell);
		const RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid == parent->relid && child != NULL &&
			((child->amflags & FLAKE_REL_IS_TABLE)		 ? !(child->amflags & FLAKE_REL_AS_HEAP)
			 : root->simple_rte_array[child->relid]->inh ? has_engine_child(root, child)
														 : flake_level_in_engine(child->subroot)))
			return true;
	}
	return false;
}

/*
 * PostgreSQL knows nothing of the columns of a UNION, a grouped subquery, or a parent that nobody
 * analyzed by hand. It traces the plain ones of other subqueries itself, with their histograms.
 */
static bool
needs_derived_row(PlannerInfo *root, const RelOptInfo *rel, const RangeTblEntry *entry,
				  AttrNumber attribute)
{
	PlannerInfo *subroot;
	const Query *query;

	if (entry->inh)
		return !SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(entry->relid),
									  Int16GetDatum(attribute), BoolGetDatum(true)) &&
			   has_engine_child(root, rel);
	subroot = flake_subroot(root, rel);
	if (!flake_level_in_engine(subroot))
		return false;
	query = subroot->parse;
	return entry->rtekind == RTE_CTE || query->setOperations != NULL || query->groupClause != NIL ||
		   query->distinctClause != NIL ||
		   !IsA(list_nth_node(TargetEntry, query->targetList, attribute - 1)->expr, Var);
}

static pg_noinline bool
find_statistics(PlannerInfo *root, RangeTblEntry *entry, AttrNumber attribute,
				VariableStatData *data)
{
	RelOptInfo *rel;
	HeapTuple row = NULL;

	rel = root->simple_rel_array[entry_index(root, entry, data->rel)];
	if (rel == NULL || (rel->amflags & FLAKE_REL_AS_HEAP))
		return false;
	if (rel->amflags & FLAKE_REL_IS_TABLE)
		row = table_row(root, rel, entry->relid, attribute);
	else if (needs_derived_row(root, rel, entry, attribute))
		row = form_domain_row(flake_derived_domain(root, rel, attribute), rel->tuples);
	if (row == NULL)
		return false;
	data->statsTuple = row;
	data->freefunc = heap_freetuple;

	/* Statistics are data: a function that may leak gets them only if the user may see all rows. */
	data->acl_ok =
		(rel->amflags & FLAKE_REL_IS_TABLE) &&
		all_rows_selectable(root, rel->relid,
							bms_make_singleton(attribute - FirstLowInvalidHeapAttributeNumber));
	return true;
}

/* Every query comes to both hooks, so they keep their work apart. */
static bool
supply_statistics(PlannerInfo *root, RangeTblEntry *entry, AttrNumber attribute,
				  VariableStatData *data)
{
	if (unlikely(next_stats_hook != NULL) && next_stats_hook(root, entry, attribute, data))
		return true;
	return flake_planning.has_table && attribute > 0 &&
		   find_statistics(root, entry, attribute, data);
}

static pg_noinline int32
find_width(Oid relation_oid, AttrNumber number)
{
	Relation relation = open_flake_table(relation_oid, number);
	int32 width = 0;
	Form_pg_attribute attribute;

	if (relation == NULL)
		return width;
	attribute = TupleDescAttr(RelationGetDescr(relation), number - 1);
	if (attribute->attlen < 0)
	{
		uint64 other_rows;
		const FlakeManifest *manifest = flake_table_planning_manifest(relation, &other_rows);

		if (manifest->rows >= FLAKE_SMALL_TABLE_ROWS)
			width = flake_mean_width(manifest, attribute);
	}
	RelationClose(relation);
	return width;
}

static int32
supply_width(Oid relation_oid, AttrNumber number)
{
	int32 width = unlikely(next_width_hook != NULL) ? next_width_hook(relation_oid, number) : 0;

	return width <= 0 && flake_has_opened_table ? find_width(relation_oid, number) : width;
}

void
flake_statistics_init(void)
{
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = supply_statistics;
	next_width_hook = get_attavgwidth_hook;
	get_attavgwidth_hook = supply_width;
}
