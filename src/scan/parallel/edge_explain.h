/*
 * What EXPLAIN and traces say of adaptive edges and of a team's processes.
 */
#ifndef FLAKE_EDGE_EXPLAIN_H
#define FLAKE_EDGE_EXPLAIN_H

#include "src/scan/parallel/team.h"

/* Of a team whose workers have finished: keeps their times, and adds it to the trace. */
extern void flake_team_report(FlakeTeam *team);

/* As an operator of its own, above those of its stage. */
extern void flake_explain_edge(FlakeExplain *explain, FlakeStage *stage);

/* Each one's busy and idle time, over all the node's teams. */
extern void flake_explain_processes(FlakeExplain *explain, const FlakeEngine *engine);

#endif
