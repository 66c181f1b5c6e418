#include "graph/passes/frames.h"

#include <inttypes.h>

#include "base/murmur.h"
#include "graph/validate.h"

typedef struct {
  const tr_graph_t *graph;
  tr_frames_t *frames;
  tr_index_t by_name;
} analyzer_t;

static tr_status_t enter(analyzer_t *analyzer, const tr_node_t *node, int32_t parent, int32_t *out_frame) {
  tr_arena_t *arena = analyzer->graph->arena;
  tr_frames_t *frames = analyzer->frames;
  tr_frame_def_t def = {.name = tr_arena_strdup(arena, tr_attr_string(node, "frame_name")),
                        .parent = parent,
                        .depth = frames->defs.items[parent].depth + 1,
                        .loop_cond = -1};
  TR_REQUIRE(*def.name, "it has an empty frame name");
  tr_str_t key = tr_str(tr_arena_printf(arena, "%d %s", parent, def.name));
  *out_frame = tr_index_add(&analyzer->by_name, arena, key, frames->defs.count);
  if (*out_frame < frames->defs.count) return TR_OK;
  TR_REQUIRE(def.depth <= TR_MAX_FRAME_DEPTH, "loops are nested more than %d deep", TR_MAX_FRAME_DEPTH);
  int64_t parallel_iterations = tr_attr_int(node, "parallel_iterations");
  TR_REQUIRE(parallel_iterations > 0, "parallel_iterations is %" PRId64, parallel_iterations);
  def.parallel_iterations = (int32_t)TR_MIN(parallel_iterations, INT32_MAX);
  TR_PUSH(arena, &frames->defs, def);
  return TR_OK;
}

static tr_status_t assign_frames(analyzer_t *analyzer, const tr_node_t *node) {
  tr_frames_t *frames = analyzer->frames;
  int32_t frame = TR_ROOT_FRAME;
  for (int i = 0; i < tr_node_source_count(node); i++) {
    const tr_node_t *source = tr_graph_node(analyzer->graph, *tr_node_source(node, i));
    if (!tr_is_back_edge(source, node)) frame = frames->of_outputs.items[source->id];
  }
  int32_t output_frame = frame;
  tr_role_t role = tr_node_role(node);
  TR_REQUIRE(frame != TR_ROOT_FRAME || (role != TR_ROLE_EXIT && role != TR_ROLE_NEXT_ITERATION), "it is not in a loop");
  if (role == TR_ROLE_ENTER) TR_TRY(enter(analyzer, node, frame, &output_frame));
  if (role == TR_ROLE_EXIT) output_frame = frames->defs.items[frame].parent;
  if (role == TR_ROLE_LOOP_COND) frames->defs.items[frame].loop_cond = node->id;
  TR_PUSH(analyzer->graph->arena, &frames->of_node, frame);
  TR_PUSH(analyzer->graph->arena, &frames->of_outputs, output_frame);
  return TR_OK;
}

static tr_status_t check_sources(const tr_graph_t *graph, const tr_frames_t *frames, const tr_node_t *node) {
  int32_t frame = frames->of_node.items[node->id];
  for (int i = 0; i < tr_node_source_count(node); i++) {
    const tr_node_t *source = tr_graph_node(graph, *tr_node_source(node, i));
    int32_t source_frame = frames->of_outputs.items[source->id];
    TR_REQUIRE(source_frame == frame, "it has inputs from different frames: '%s' is in frame '%s', and another in '%s'",
               source->name, frames->defs.items[source_frame].name, frames->defs.items[frame].name);
  }
  return TR_OK;
}

tr_status_t tr_frames_analyze(const tr_graph_t *graph, tr_frames_t *out_frames) {
  *out_frames = (tr_frames_t){0};
  TR_PUSH(graph->arena, &out_frames->defs,
          (tr_frame_def_t){.name = "", .parent = -1, .parallel_iterations = 1, .loop_cond = -1});
  analyzer_t analyzer = {.graph = graph, .frames = out_frames};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    TR_TRY(tr_node_fault(tr_graph_node(graph, id), assign_frames(&analyzer, tr_graph_node(graph, id))));
  }
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    TR_TRY(tr_node_fault(tr_graph_node(graph, id), check_sources(graph, out_frames, tr_graph_node(graph, id))));
  }
  return TR_OK;
}

uint64_t tr_frame_name_hash(const char *name) { return tr_tensorflow_hash(tr_str(name)); }
