#include "services/jobs/effects.h"

#include <fnmatch.h>

// The patterns are extended globs over op names. The first row that matches gives the op's effect.
static const struct {
  const char *pattern;
  tr_effect_t effect;
} rows[] = {
    {"_GlobalSend", {TR_STATE_SENT, .changes = true}},
    {"_GlobalRecv", {TR_STATE_RECEIVED, .changes = true}},
    {"CollectiveAssignGroupV2", {0}},
    {"Collective*", {TR_STATE_COLLECTIVE, .changes = true}},
    {"@(*IteratorGetNext*|DeserializeIterator)", {TR_STATE_ITERATOR, .changes = true}},
    {"@(*IteratorInit|MakeIterator)", {TR_STATE_ITERATOR, .changes = true, .replaces = true}},
    {"LookupTable@(Insert|Remove)*", {TR_STATE_TABLE, .changes = true}},
    {"@(LookupTableImport*|InitializeTable*)", {TR_STATE_TABLE, .changes = true, .replaces = true}},
    {"LookupTable*", {.kind = TR_STATE_TABLE}},
    {"@(Queue@(Size|IsClosed)*|Barrier*Size|?(Ordered)Map*@(Size|Peek)|Stage@(Size|Peek))", {.kind = TR_STATE_QUEUE}},
    {"@(QueueDequeue*|BarrierTakeMany|?(Ordered)Map@(Unstage*|Clear)|StageClear|Unstage)",
     {TR_STATE_QUEUE, .changes = true, .only_takes = true}},
    {"@(Queue*|Barrier?*|?(Ordered)MapStage|Stage)", {TR_STATE_QUEUE, .changes = true}},
    {"Reader@(Num|Serialize)*", {.kind = TR_STATE_READER}},
    {"Reader*", {TR_STATE_READER, .changes = true}},
    {"*AccumulatorNumAccumulated", {.kind = TR_STATE_ACCUMULATOR}},
    {"*Accumulator?*", {TR_STATE_ACCUMULATOR, .changes = true}},
    {"GetSessionTensor", {.kind = TR_STATE_OTHER}},
    {"@(Timestamp|NonDeterministicInts)", {.is_random = true}},

    // These only declare a resource, or make a dataset, whose state lies in its iterators.
    {"@(*Iterator*|*HashTable*|*Queue?(V2)|Barrier|*Reader?(V2)|*Accumulator|*Dataset*|Dummy*)", {0}},
    {"@(Anonymous|Delete)@(*SeedGenerator|MemoryCache)", {0}},
    // These have state that ends with the step, or none.
    {"@(TensorArray*|Stack*|*TemporaryVariable|*Mutex*|_ParallelConcatStart|_Call|RemoteCall|Send|Recv)", {0}},
    {"@(Assert|CheckNumerics*|Debug*|DeepCopy|DeviceIndex|DisableCopyOnRead|Empty|GuaranteeConst)", {0}},
    {"@(AllCandidateSampler|ComputeAccidentalHits|StatelessRandomGetAlg|SyncDevice|FileSystemSet*)", {0}},
    // What these write lies outside the job.
    {"@(Print*|*Summary*|ImportEvent|WriteFile|SaveV2|Restore?(V2|Slice)|LoadAndRemapMatrix|MergeV2Checkpoints)", {0}},

    {"@(Var@(HandleOp|IsInitializedOp|iable*)|IsVariableInitialized|ReadVariableOp|ResourceGather*)",
     {.kind = TR_STATE_VARIABLE}},
    {"@(?(Resource)@(?(Sparse)Apply*|Scatter*|CountUpTo|StridedSliceAssign)|Assign*|Rng*|DestroyResourceOp)",
     {TR_STATE_VARIABLE, .changes = true}},
    {"Stateful@(Random|Standard|Truncated|Uniform)*", {TR_STATE_VARIABLE, .changes = true}},
    {"@(Learned|ThreadUnsafe)UnigramCandidateSampler", {TR_STATE_OTHER, .changes = true}},
};

static bool may_have_state(const tr_node_t *node) {
  if (tr_node_role(node) != TR_ROLE_KERNEL && !tr_node_calls_function(node)) return false;
  for (int i = 0; i < node->op->inputs.count; i++) {
    if (node->op->inputs.items[i].is_ref || node->op->inputs.items[i].dtype == TR_RESOURCE) return true;
  }
  return node->op->is_stateful;
}

// In a function's body, a seed may stand for one of the caller's attrs.
static bool is_seed_given(const tr_node_t *node, const char *name) {
  const tr_attr_t *seed = tr_node_attr(node, name);
  return seed && (seed->value_case != TR_ATTR_KIND(I) || seed->i);
}

tr_effect_t tr_node_effect(const tr_node_t *node) {
  if (!may_have_state(node)) return (tr_effect_t){0};
  for (size_t i = 0; !node->op->function && i < TR_COUNT_OF(rows); i++) {
    if (fnmatch(rows[i].pattern, node->op->name, FNM_EXTMATCH) == 0) return rows[i].effect;
  }
  if (!tr_op_find_attr(node->op, "seed2")) return (tr_effect_t){TR_STATE_OTHER, .changes = true};
  bool is_seeded = is_seed_given(node, "seed") || is_seed_given(node, "seed2");
  return is_seeded ? (tr_effect_t){TR_STATE_SEEDED_STREAM, .changes = true} : (tr_effect_t){.is_random = true};
}

static bool op_matches(const tr_node_t *node, const char *pattern) {
  return node->op && !node->op->function && fnmatch(pattern, node->op_name, FNM_EXTMATCH) == 0;
}

const char *tr_node_staging_handle_op(const tr_node_t *node) {
  if (!node->op || !tr_op_find_attr(node->op, "memory_limit")) return NULL;
  if (op_matches(node, "@(Stage*|Unstage)")) return "_StageHandle";
  return op_matches(node, "?(Ordered)Map*") ? "_MapHandle" : NULL;
}

tr_state_kind_t tr_node_declared_kind(const tr_node_t *node) {
  if (!node->op || !tr_op_find_attr(node->op, "shared_name") || tr_node_wants_new_resource(node)) return TR_STATE_NONE;
  if (op_matches(node, "*HashTable*")) return TR_STATE_TABLE;
  if (op_matches(node, "*Iterator?(V2)")) return TR_STATE_ITERATOR;
  if (op_matches(node, "@(*Queue?(V2)|Barrier)") || tr_node_staging_handle_op(node)) return TR_STATE_QUEUE;
  if (op_matches(node, "*Reader?(V2)")) return TR_STATE_READER;
  return op_matches(node, "*Accumulator") ? TR_STATE_ACCUMULATOR : TR_STATE_NONE;
}

const char *tr_state_change_text(tr_state_kind_t kind) {
  switch (kind) {
    case TR_STATE_ITERATOR: return "advances an iterator";
    case TR_STATE_TABLE: return "changes a table";
    case TR_STATE_QUEUE: return "changes a queue";
    case TR_STATE_READER: return "advances a reader";
    case TR_STATE_ACCUMULATOR: return "changes an accumulator";
    case TR_STATE_SEEDED_STREAM: return "advances a seeded random stream";
    case TR_STATE_COLLECTIVE: return "keeps in step with a collective's members outside the job";
    case TR_STATE_SENT: return "parks tensors in the global rendezvous";
    case TR_STATE_RECEIVED: return "takes tensors from the global rendezvous";
    default: return "changes state of its own";
  }
}
