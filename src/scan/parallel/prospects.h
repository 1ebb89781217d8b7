/*
 * A join to a few days of a calendar, or a Top-N of the newest rows, can leave next to nothing of a
 * large table, which only its run-time filter shows. So where such scans are most of a Gather's
 * work, it begins alone, and starts again with workers as soon as a filter turns out to leave
 * enough for them.
 */
#ifndef FLAKE_PROSPECTS_H
#define FLAKE_PROSPECTS_H

#include "src/scan/parallel/gather.h"

typedef struct FlakeProspects
{
	const FlakeGatherPlan *plan;
	List *scans;		 /* that a filter may prune, and that have not begun */
	double waiting_rows; /* theirs */
	double begun_rows;	 /* that filters have left of the others of that kind */
	double sure_rows;	 /* of the shared scans that no filter will prune */
	double all_rows;
} FlakeProspects;

/* "stages" are a prepared Gather's. False unless beginning alone may pay, and can cost little. */
extern bool flake_prospects_find(FlakeProspects *prospects, List *stages);

/* For a scan that begins: the work ahead if starting again is worth what it loses, or else 0. */
extern double flake_prospects_weigh(FlakeProspects *prospects, FlakeStage *scan);

#endif
