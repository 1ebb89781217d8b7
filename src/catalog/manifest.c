/*
 * Manifests are shared between the cache and running queries, so they are counted references.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/catalog/manifest.h"

/* Long arrays get one of few sizes, so that malloc() reuses the last one and faults nothing in. */
#define ARRAY_STEP 1024

/* Works from the end: new partitions mostly belong there, and the rest is then one copy. */
static void
merge_partitions(FlakePartition *result, const FlakePartition *base, int base_count,
				 const FlakePartition *added, int added_count)
{
	while (added_count > 0)
	{
		FlakePartition *last = &result[base_count + added_count - 1];

		if (base_count > 0 && base[base_count - 1].ref.id > added[added_count - 1].ref.id)
			*last = base[--base_count];
		else
			*last = added[--added_count];
	}
	if (base_count > 0)
		memcpy(result, base, base_count * sizeof(FlakePartition));
}

FlakeManifest *
flake_manifest_create(FlakeManifest *parent, const FlakeManifest *base, const FlakePartition *added,
					  int added_count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake manifest", ALLOCSET_START_SMALL_SIZES);
	FlakeManifest *manifest = MemoryContextAlloc(context, sizeof(FlakeManifest));
	FlakeManifest old = base != NULL ? *base : (FlakeManifest){0};
	int count = old.count + added_count;
	Size capacity = count > ARRAY_STEP ? TYPEALIGN(ARRAY_STEP, count) : (Size) count;
	FlakePartition *partitions = MemoryContextAllocHuge(context, capacity * sizeof(FlakePartition));

	merge_partitions(partitions, old.partitions, old.count, added, added_count);
	*manifest = (FlakeManifest){.count = count, .rows = old.rows, .bytes = old.bytes};
	for (int i = 0; i < added_count; i++)
	{
		manifest->rows += added[i].visible_rows;
		manifest->bytes += added[i].ref.location.bytes;
	}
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
		empty = flake_manifest_create(NULL, NULL, NULL, 0);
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
