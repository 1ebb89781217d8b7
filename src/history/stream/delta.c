/*
 * The work follows the commits of the period and not the size of the table, wherever it can.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/rel.h"

#include "src/am/past/travel.h"
#include "src/history/stream/additions.h"
#include "src/history/stream/deletions.h"
#include "src/history/stream/delta.h"

/* A table's part in a window. */
typedef struct Course
{
	FlakePeriod period;
	Relation relation;
	FlakeHistory history;
	int64 first_era; /* 0 if it has no rows at the start */
	int64 last_era;
	bool has_joined;
	bool is_whole; /* all its rows at the end are new, and their past does not count */
} Course;

static Course
find_course(const FlakeStreamWindow *window, Relation relation)
{
	const FlakeMembership *joined =
		flake_find_membership(window->joined, RelationGetRelid(relation));
	Course course = {window->period, relation,
					 flake_read_history(window->period.snapshot, RelationGetRelid(relation))};

	if (joined != NULL)
		course.period.since = (FlakeInstant){joined->joined_at};
	course.first_era = flake_era_at(&course.history, course.period.since);
	course.last_era = Max(flake_era_at(&course.history, course.period.until), course.first_era);
	course.has_joined = joined != NULL;
	course.is_whole = window->is_initial || (course.has_joined && !window->is_append_only);
	if (course.is_whole)
		course.first_era = 0;
	return course;
}

static uint64
store_of(const Course *course, int64 era)
{
	return flake_store_of_era(course->period.snapshot, RelationGetRelid(course->relation),
							  &course->history, era);
}

static List *
add_manifest(List *manifests, const Course *course, FlakeManifest *manifest)
{
	flake_lock_homes(course->relation, manifest);
	return manifest->rows > 0 ? lappend(manifests, manifest) : manifests;
}

static FlakePast
past_at(const Course *course, int64 era, FlakeInstant instant)
{
	const char *name = RelationGetRelationName(course->relation);
	FlakePast past;

	if (!flake_find_past(course->period.snapshot, era > 0 ? store_of(course, era) : 0, instant,
						 name, &past))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("history of table \"%s\" has just been given up", name),
						errhint("Run the transaction again.")));
	return past;
}

static FlakeManifest *
manifest_at(const Course *course, int64 era, FlakeInstant instant)
{
	FlakePast past = past_at(course, era, instant);

	return flake_past_manifest(course->period.snapshot, &past,
							   RelationGetRelationName(course->relation));
}

static List *
rows_at_start(const Course *course)
{
	return add_manifest(NIL, course, manifest_at(course, course->first_era, course->period.since));
}

static List *
rows_at_end(const Course *course)
{
	return add_manifest(NIL, course, manifest_at(course, course->last_era, course->period.until));
}

List *
flake_rows_at_start(const FlakeStreamWindow *window, Relation relation)
{
	Course course = find_course(window, relation);

	return rows_at_start(&course);
}

List *
flake_rows_at_end(const FlakeStreamWindow *window, Relation relation)
{
	Course course = find_course(window, relation);

	return rows_at_end(&course);
}

/* Has no row changed, although rewrites may have given all of them new numbers? */
static bool
is_unchanged(const Course *course)
{
	FlakeOffset offset = {.instant = course->period.since};

	return course->first_era > 0 &&
		   flake_table_backlog(course->period.snapshot, course->relation, &offset, 1).rows == 0;
}

/* Did an era begin with exactly the rows that the one before had at its end? */
static bool
carries_on(const Course *course, int64 era)
{
	const FlakeEra *before = &course->history.eras[era - 1];
	bool is_same = before->ending == FLAKE_ENDING_REWRITE;
	FlakeOwnScan scan;

	flake_past_commit_scan_begin(&scan, course->period.snapshot, store_of(course, era),
								 (FlakeRange){before->xid, before->xid + 1});
	while (is_same && flake_own_scan_next(&scan))
	{
		FlakeCommit commit = flake_commit_scan_read(&scan);

		is_same = commit.inserted == 0 && !flake_commit_deletes(&scan, &commit);
	}
	flake_own_scan_end(&scan);
	return is_same;
}

/* A course for each of its stores; or NIL if the whole table must be compared, end against end. */
static List *
split_by_store(const FlakeStreamWindow *window, const Course *course)
{
	List *legs = NIL;

	for (int64 era = course->first_era; era > 0 && era <= course->last_era; era++)
	{
		Course *leg = memcpy(palloc(sizeof(Course)), course, sizeof(Course));

		if (era > course->first_era && (window->needs_end_versions || !carries_on(course, era)))
			return NIL;
		if (era > course->first_era)
			leg->period.since = (FlakeInstant){course->history.eras[era - 1].stamp};
		leg->first_era = leg->last_era = era;
		legs = lappend(legs, leg);
	}
	return legs;
}

/* What "in_store" finds in each store, or else what "in_table" finds. */
static List *
find_rows(const FlakeStreamWindow *window, const Course *course,
		  FlakeManifest *(*in_store)(const Course *), List *(*in_table)(const Course *) )
{
	List *legs = split_by_store(window, course);
	List *manifests = NIL;
	ListCell *cell;

	if (legs == NIL)
		return is_unchanged(course) ? NIL : in_table(course);
	foreach(cell, legs)
		manifests = add_manifest(manifests, course, in_store(lfirst(cell)));
	return manifests;
}

static FlakeManifest *
gained_by_store(const Course *course)
{
	return flake_gained_by_store(&course->period, course->relation,
								 store_of(course, course->first_era));
}

static List *
appended_rows(const Course *course)
{
	List *manifests = course->has_joined ? rows_at_start(course) : NIL;

	for (int64 era = Max(course->first_era, 1); era <= course->last_era; era++)
	{
		const FlakeEra *before = &course->history.eras[era - 1];
		bool begins_anew = era > course->first_era && before->ending != FLAKE_ENDING_REWRITE;

		manifests = add_manifest(manifests, course,
								 flake_appended_to_store(&course->period, course->relation,
														 store_of(course, era),
														 begins_anew ? before->xid : 0));
	}
	return manifests;
}

List *
flake_inserted_rows(const FlakeStreamWindow *window, Relation relation)
{
	Course course = find_course(window, relation);

	if (window->is_append_only && !course.is_whole)
		return appended_rows(&course);
	return find_rows(window, &course, gained_by_store, rows_at_end);
}

static FlakeManifest *
lost_by_store(const Course *course)
{
	uint64 store_id = store_of(course, course->first_era);
	FlakeRowSet deleted = flake_deleted_from_store(&course->period, course->relation, store_id);
	FlakePast past;

	if (deleted.count == 0)
		return flake_manifest_empty();
	past = past_at(course, course->first_era, course->period.since);
	return flake_pick_past_rows(course->period.snapshot, &past, &deleted,
								RelationGetRelationName(course->relation));
}

List *
flake_deleted_rows(const FlakeStreamWindow *window, Relation relation)
{
	Course course = find_course(window, relation);

	return window->is_append_only ? NIL : find_rows(window, &course, lost_by_store, rows_at_start);
}

static bool
store_deletes(const Course *course)
{
	bool found = false;
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_period_scan_begin(&scan, &course->period, store_of(course, course->first_era),
							RelationGetRelationName(course->relation));
	while (!found && flake_period_scan_next(&scan, &course->period, &commit))
		found = flake_commit_deletes(&scan, &commit);
	flake_own_scan_end(&scan);
	return found;
}

static bool
table_deletes(const FlakeStreamWindow *window, Relation relation)
{
	Course course = find_course(window, relation);
	List *legs = split_by_store(window, &course);
	ListCell *cell;

	foreach(cell, legs)
		if (store_deletes(lfirst(cell)))
			return true;
	return legs == NIL && course.first_era > 0 && !is_unchanged(&course);
}

bool
flake_window_deletes(const FlakeStreamWindow *window)
{
	bool found = false;

	for (int i = 0; !window->is_append_only && !found && i < list_length(window->tables); i++)
	{
		Relation relation = relation_open(list_nth_oid(window->tables, i), NoLock);

		found = table_deletes(window, relation);
		relation_close(relation, NoLock);
	}
	return found;
}

uint64
flake_count_rows(List *manifests)
{
	uint64 rows = 0;
	ListCell *cell;

	foreach(cell, manifests)
		rows += ((const FlakeManifest *) lfirst(cell))->rows;
	return rows;
}
