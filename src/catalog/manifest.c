/*
 * Manifests are shared between the cache and running queries, so they are counted references.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/catalog/manifest.h"

FlakeManifest *
flake_manifest_create(FlakeManifest *parent, const FlakePartition *left, int left_count,
					  const FlakePartition *right, int right_count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake manifest", ALLOCSET_START_SMALL_SIZES);
	FlakeManifest *manifest = MemoryContextAllocZero(context, sizeof(FlakeManifest));
	int count = left_count + right_count;
	FlakePartition *partitions = MemoryContextAllocHuge(context, count * sizeof(FlakePartition));
	int next_left = 0;
	int next_right = 0;

	for (int i = 0; i < count; i++)
	{
		if (next_right == right_count ||
			(next_left < left_count && left[next_left].ref.id < right[next_right].ref.id))
			partitions[i] = left[next_left++];
		else
			partitions[i] = right[next_right++];
		manifest->rows += partitions[i].visible_rows;
		manifest->bytes += partitions[i].ref.location.bytes;
	}
	manifest->count = count;
	manifest->partitions = partitions;
	manifest->context = context;
	manifest->references = 1;
	manifest->parent = parent;
	if (parent != NULL)
		parent->references++;
	MemoryContextSetParent(context, CacheMemoryContext);
	return manifest;
}

static void
drop_reference(void *argument)
{
	FlakeManifest *manifest = argument;

	while (manifest != NULL && --manifest->references == 0)
	{
		FlakeManifest *parent = manifest->parent;

		MemoryContextDelete(manifest->context);
		manifest = parent;
	}
}

void
flake_manifest_release(FlakeManifest **manifest)
{
	drop_reference(*manifest);
	*manifest = NULL;
}

FlakeManifest *
flake_manifest_lend(FlakeManifest *manifest)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	callback->func = drop_reference;
	callback->arg = manifest;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	manifest->references++;
	return manifest;
}

FlakeManifest *
flake_manifest_empty(void)
{
	static FlakeManifest *empty;

	if (empty == NULL)
		empty = flake_manifest_create(NULL, NULL, 0, NULL, 0);
	return empty;
}

static int
compare_row_to_partition(const void *key, const void *element)
{
	uint64 row_number = *(const uint64 *) key;
	const FlakePartitionRef *ref = &((const FlakePartition *) element)->ref;

	return row_number < ref->id ? -1 : row_number - ref->id >= ref->rows;
}

const FlakePartition *
flake_manifest_find(const FlakeManifest *manifest, uint64 row_number)
{
	return bsearch(&row_number, manifest->partitions, manifest->count, sizeof(FlakePartition),
				   compare_row_to_partition);
}
