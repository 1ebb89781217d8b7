/*
 * The parallel merge of groups. A process whose queue is full merges what it has been sent, so
 * no two can wait for each other.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/parallel/merge.h"

typedef struct Merge
{
	FlakeAggregation *aggregation;
	FlakeMesh *mesh;
	bool is_owner;
} Merge;

static FlakeDelivery
merge_one(const Merge *merge)
{
	FlakeString message;
	FlakeDelivery result =
		merge->is_owner ? flake_mesh_receive(merge->mesh, &message) : FLAKE_ROUND_ENDED;

	CHECK_FOR_INTERRUPTS();
	if (result == FLAKE_DELIVERED)
		flake_groups_merge(merge->aggregation->groups, message);
	return result;
}

static void
wait_for_others(const Merge *merge)
{
	FlakeStep step = flake_profile_switch(merge->aggregation->profile, FLAKE_STEP_NONE);

	flake_mesh_wait();
	flake_profile_switch(merge->aggregation->profile, step);
}

static bool
deliver(const Merge *merge, int recipient, FlakeString message)
{
	for (;;)
	{
		FlakeDelivery sent = flake_mesh_send(merge->mesh, recipient, message);
		FlakeDelivery received = merge_one(merge);

		if (sent == FLAKE_PEER_LOST || received == FLAKE_PEER_LOST)
			return false;
		if (sent == FLAKE_DELIVERED)
			return true;
		if (received != FLAKE_DELIVERED)
			wait_for_others(merge);
	}
}

static bool
run_round(const Merge *merge, int self, int owners)
{
	FlakeDelivery received;
	FlakeString message;
	int recipient;

	while (
		flake_groups_next_foreign(merge->aggregation->groups, self, owners, &recipient, &message))
	{
		if (!deliver(merge, recipient, message))
			return false;
	}
	for (recipient = 0; recipient < owners; recipient++)
	{
		if (recipient != self && !deliver(merge, recipient, flake_empty_string))
			return false;
	}
	while ((received = merge_one(merge)) != FLAKE_ROUND_ENDED)
	{
		if (received == FLAKE_PEER_LOST)
			return false;
		if (received == FLAKE_WOULD_WAIT)
			wait_for_others(merge);
	}
	return true;
}

bool
flake_merge_groups(FlakeAggregation *aggregation, FlakeMesh *mesh, int self, int owners)
{
	Merge merge = {aggregation, mesh, self < owners};
	FlakeStep caller = flake_profile_switch(aggregation->profile, FLAKE_STEP_AGGREGATE);
	bool complete = run_round(&merge, self, owners);

	flake_mesh_next_round(mesh);
	flake_profile_switch(aggregation->profile, caller);
	return complete;
}
