#include "executor/loops.h"

#include "base/alloc.h"
#include "executor/propagate.h"

static tr_iteration_t *create_iteration(const tr_plan_frame_t *def) {
  size_t activations_size = (size_t)def->node_count * sizeof(tr_node_activation_t);
  size_t children_size = (size_t)def->child_count * sizeof(tr_frame_t *);
  size_t slots_size = (size_t)def->slot_count * sizeof(tr_tensor_t);
  tr_iteration_t *iteration =
      tr_alloc(sizeof *iteration + activations_size + children_size + sizeof(tr_tensor_t) + slots_size);
  if (!iteration) return NULL;
  iteration->children = memset(iteration->activations + def->node_count, 0, children_size);
  char *end = (char *)(iteration->children + def->child_count);
  char *one_slot_a_cache_line = end + (-(uintptr_t)end % sizeof(tr_tensor_t));
  iteration->slots = memcpy(one_slot_a_cache_line, def->initial_slots, slots_size);
  return iteration;
}

static tr_iteration_t *start_iteration(tr_execution_t *execution, tr_frame_t *frame) {
  const tr_plan_frame_t *def = frame->def;
  tr_iteration_t *iteration = frame->pool->iterations;
  if (iteration) {
    frame->pool->iterations = iteration->next;
  } else if (!(iteration = create_iteration(def))) {
    tr_execution_fail(execution, NULL, tr_out_of_memory());
    return NULL;
  }
  memcpy(iteration->activations, def->initial_activations, (size_t)def->node_count * sizeof(tr_node_activation_t));
  iteration->frame = frame;
  iteration->next = NULL;
  iteration->number = frame->iterations_started++;
  iteration->outstanding = 0;
  iteration->not_yet_run = def->node_count;
  *(frame->oldest ? &frame->newest->next : &frame->oldest) = iteration;
  frame->newest = iteration;
  frame->live_iterations++;
  for (int32_t i = 0; i < def->first_next_iteration; i++) {
    tr_held_t *invariant = &frame->held[i];
    if (invariant->state)
      tr_propagate(execution, iteration, def->held.items[i], &invariant->value, invariant->state == TR_HELD_DEAD);
  }
  return iteration;
}

// Only a node that has not run can have left something in its slots.
static void end_oldest_iteration(tr_frame_t *frame) {
  tr_iteration_t *iteration = frame->oldest;
  if (iteration->not_yet_run) {
    tr_release_all(iteration->slots, frame->def->slot_count);
    memset(iteration->children, 0, (size_t)frame->def->child_count * sizeof(tr_frame_t *));
  }
  frame->oldest = iteration->next;
  frame->live_iterations--;
  iteration->next = frame->pool->iterations;
  frame->pool->iterations = iteration;
}

static tr_frame_t *start_frame(tr_execution_t *execution, int32_t index, tr_iteration_t *parent) {
  const tr_plan_frame_t *def = &execution->plan->frames[index];
  tr_frame_pool_t *pool = &execution->pools[index];
  size_t held_size = (size_t)def->held.count * sizeof(tr_held_t);
  tr_list_t *spare = tr_list_pop(&pool->frames);
  tr_frame_t *frame = spare ? TR_CONTAINER_OF(spare, tr_frame_t, link) : tr_alloc(sizeof *frame + held_size);
  if (!frame) {
    tr_execution_fail(execution, NULL, tr_out_of_memory());
    return NULL;
  }
  *frame = (tr_frame_t){.def = def,
                        .pool = pool,
                        .parent = parent,
                        .pending_enters = def->enter_count,
                        .id = parent ? tr_frame_id(parent->frame->id, parent->number, def->name_hash) : 0};
  memset(frame->held, 0, held_size);
  tr_list_append(&execution->frames, &frame->link);
  return start_iteration(execution, frame) ? frame : NULL;
}

static void end_frame(tr_frame_t *frame) {
  for (int32_t i = 0; i < frame->def->first_exit; i++) tr_tensor_release(&frame->held[i].value);
  tr_list_unlink(&frame->link);
  tr_list_prepend(&frame->pool->frames, &frame->link);
}

void tr_frames_start(tr_execution_t *execution) {
  tr_frame_t *root = start_frame(execution, TR_ROOT_FRAME, NULL);
  if (!root) return;
  const tr_ints_t *sources = &execution->plan->sources;
  for (int32_t i = 0; i < sources->count; i++)
    tr_activation_queue_push(&execution->ready, &root->oldest->activations[sources->items[i]]);
  root->oldest->outstanding = sources->count;
}

void tr_loop_enter(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                   tr_tensor_t *value) {
  int32_t index = node->details->output_frame;
  tr_frame_t **child = &iteration->children[execution->plan->frames[index].place_in_parent];
  if (!*child) {
    if (!(*child = start_frame(execution, index, iteration))) return;
    iteration->outstanding++;
  }
  tr_frame_t *frame = *child;
  if (node->held < 0) {
    tr_propagate(execution, frame->oldest, node, value, !value);  // No iteration ends before all Enters have run.
  } else {
    tr_held_t *invariant = &frame->held[node->held];
    invariant->state = value ? TR_HELD_LIVE : TR_HELD_DEAD;
    if (value) tr_tensor_move(value, &invariant->value);
    for (tr_iteration_t *each = frame->oldest; each; each = each->next)
      tr_propagate(execution, each, node, &invariant->value, !value);
  }
  if (--frame->pending_enters == 0) tr_frame_retire(execution, frame);
}

void tr_loop_continue(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                      tr_tensor_t *value) {
  if (!value) return;  // This is how a loop ends.
  tr_frame_t *frame = iteration->frame;
  if (!iteration->next && frame->live_iterations == frame->def->parallel_iterations) {
    tr_tensor_move(value, &frame->held[node->held].value);
    frame->has_waiting_values = true;
  } else if (iteration->next || start_iteration(execution, frame)) {
    tr_propagate(execution, iteration->next, node, value, false);
  }
}

// An Exit is dead in every iteration but the last. So it passes on a dead tensor only if the loop ends without a live
// one.
void tr_loop_exit(tr_execution_t *execution, tr_iteration_t *iteration, const tr_plan_node_t *node,
                  tr_tensor_t *value) {
  tr_held_state_t *seen = &iteration->frame->held[node->held].state;
  if (*seen == TR_HELD_LIVE) {
    if (value) tr_execution_fail(execution, node, tr_invalid("a value leaves the loop in more than one iteration"));
    return;
  }
  *seen = value ? TR_HELD_LIVE : TR_HELD_DEAD;
  if (value) tr_propagate(execution, iteration->frame->parent, node, value, false);
}

static bool resume_waiting_values(tr_execution_t *execution, tr_frame_t *frame) {
  tr_iteration_t *iteration = start_iteration(execution, frame);
  if (!iteration) return false;
  frame->has_waiting_values = false;
  for (int32_t i = frame->def->first_next_iteration; i < frame->def->first_exit; i++) {
    tr_tensor_t *value = &frame->held[i].value;
    if (tr_tensor_is_set(value)) tr_propagate(execution, iteration, frame->def->held.items[i], value, false);
    tr_tensor_release(value);
  }
  return true;
}

void tr_frame_retire(tr_execution_t *execution, tr_frame_t *frame) {
  while (frame->parent && !frame->pending_enters) {
    while (frame->oldest && !frame->oldest->outstanding) {
      end_oldest_iteration(frame);
      if (frame->has_waiting_values && !resume_waiting_values(execution, frame)) return;
    }
    if (frame->oldest) return;
    const tr_plan_frame_t *def = frame->def;
    tr_iteration_t *parent = frame->parent;
    for (int32_t i = def->first_exit; i < def->held.count; i++) {
      if (frame->held[i].state == TR_HELD_DEAD) tr_propagate(execution, parent, def->held.items[i], NULL, true);
    }
    parent->children[def->place_in_parent] = NULL;
    end_frame(frame);
    if (--parent->outstanding) return;
    frame = parent->frame;
  }
}

void tr_frames_abandon(tr_execution_t *execution) {
  TR_LIST_FOR_EACH (link, &execution->frames) {
    tr_frame_t *frame = TR_CONTAINER_OF(link, tr_frame_t, link);
    while (frame->oldest) {
      frame->oldest->not_yet_run |= frame->oldest->outstanding;
      end_oldest_iteration(frame);
    }
    end_frame(frame);
  }
}

void tr_frame_pool_drain(tr_frame_pool_t *pool) {
  TR_LIST_FOR_EACH (link, &pool->frames) tr_free(TR_CONTAINER_OF(link, tr_frame_t, link));
  for (tr_iteration_t *iteration = pool->iterations, *next; iteration; iteration = next) {
    next = iteration->next;
    tr_free(iteration);
  }
}
