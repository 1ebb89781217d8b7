/*
 * The order in which a scan tests its conditions. PostgreSQL orders them by cost alone.
 */
#ifndef FLAKE_CONDITION_ORDER_H
#define FLAKE_CONDITION_ORDER_H

#include "src/scan/operator/stage.h"

/* Those after these keep their turns. */
#define FLAKE_ORDERED_CONDITIONS 16

typedef struct FlakeConditionOrder FlakeConditionOrder;

/* NULL unless the stage is a scan with several conditions. The functions below accept that. */
extern FlakeConditionOrder *flake_condition_order_create(const FlakeStage *stage);

/* Before a batch of so many rows. Only this changes the order. */
extern void flake_condition_order_review(FlakeConditionOrder *order, int rows);

/* The number of the condition whose turn this is, both from 0. */
extern int flake_condition_at(const FlakeConditionOrder *order, int turn);

/* So many rows of "batch" have met the condition with this number. */
extern void flake_condition_passed(FlakeConditionOrder *order, int number, FlakeBatch *batch,
								   int count);

#endif
