#include "api/describe.h"

#include "monitor/json.h"
#include "monitor/text.h"

const tr_flag_t tr_describe_flags[] = {
    {"json", NULL, "print JSON", 0},
    {"dot", NULL, "draw the partitions, for Graphviz; needs --cluster", 0},
    {"cluster", "SPEC", "the tasks to draw, as 'JOB=HOST:PORT,HOST:PORT;JOB=...'", 0},
    {"step", "NODE", "draw what this needs; default: the signature, or everything", TR_FLAG_REPEATS},
    {"fetch", "NAME", "the same", TR_FLAG_REPEATS},
    {0},
};

typedef struct {
  const tryst_graph_t *graph;
  tr_arguments_t arguments;
  tr_cluster_t cluster;
  tr_arena_t arena;
  tr_buf_t text;
} printer_t;

enum { NAME_WIDTH = 24, TYPE_WIDTH = 20 };

// Ends with at least two spaces, unless `width` is 0.
static void write_cell(tr_buf_t *text, const char *cell, int width) {
  size_t start = text->size;
  tr_buf_append_escaped(text, tr_str(cell));
  if (width) tr_buf_printf(text, "%*s", (int)TR_MAX(width - (int64_t)(text->size - start), 2), "");
}

static const char *count_text(tr_arena_t *arena, int64_t count, const char *noun) {
  return tr_arena_printf(arena, "%lld %s%s", (long long)count, noun, count == 1 ? "" : "s");
}

// In a signature, a row starts with `role` and ends with the tensor; elsewhere it ends with the op.
static void write_tensors(printer_t *printer, const char *role, Tryst__V1__GraphDescription__Tensor *const *tensors,
                          size_t count) {
  for (size_t i = 0; i < count; i++) {
    tr_buf_printf(&printer->text, "  %s", role);
    write_cell(&printer->text, tensors[i]->name, NAME_WIDTH);
    write_cell(&printer->text, tr_arena_printf(&printer->arena, "%s%s", tensors[i]->dtype, tensors[i]->shape),
               TYPE_WIDTH);
    write_cell(&printer->text, *role ? tensors[i]->tensor : tensors[i]->op, 0);
    tr_buf_printf(&printer->text, "%s\n", *role && tensors[i]->has_default ? "  (optional)" : "");
  }
}

static void write_description(printer_t *printer, const Tryst__V1__GraphDescription *description) {
  tr_buf_t *text = &printer->text;
  tr_buf_printf(text, "%s, %s, %s", description->format, count_text(&printer->arena, description->nodes, "node"),
                count_text(&printer->arena, description->functions, "function"));
  for (size_t i = 0; i < description->n_tags; i++) {
    tr_buf_printf(text, i ? "," : ", tags ");
    write_cell(text, description->tags[i], 0);
  }
  tr_buf_printf(text, "\n");
  for (size_t i = 0; i < description->n_signatures; i++) {
    const Tryst__V1__GraphDescription__Signature *signature = description->signatures[i];
    tr_buf_printf(text, "\nsignature ");
    write_cell(text, signature->name, 0);
    tr_buf_printf(text, "%s\n", signature->is_chosen ? " (chosen)" : "");
    write_tensors(printer, "input   ", signature->inputs, signature->n_inputs);
    write_tensors(printer, "output  ", signature->outputs, signature->n_outputs);
  }
  if (!description->n_signatures) {
    tr_buf_printf(text, "\ninputs%s\n", description->n_inputs ? "" : ": none");
    write_tensors(printer, "", description->inputs, description->n_inputs);
    tr_buf_printf(text, "\noutputs%s\n", description->n_outputs ? "" : ": none");
    write_tensors(printer, "", description->outputs, description->n_outputs);
  }
  tr_buf_printf(text, "\ndevices\n");
  for (size_t i = 0; i < description->n_devices; i++) {
    tr_buf_printf(text, "  ");
    write_cell(text, *description->devices[i]->name ? description->devices[i]->name : "(any)", NAME_WIDTH + TYPE_WIDTH);
    tr_buf_printf(text, "%s\n", count_text(&printer->arena, description->devices[i]->nodes, "node"));
  }
  tr_buf_printf(text, "\nops that Tryst lacks%s\n", description->n_missing_ops ? "" : ": none");
  for (size_t i = 0; i < description->n_missing_ops; i++) {
    const Tryst__V1__GraphDescription__MissingOp *missing = description->missing_ops[i];
    tr_buf_printf(text, "  ");
    write_cell(text, missing->op, NAME_WIDTH);
    write_cell(text, count_text(&printer->arena, missing->nodes, "node"), TYPE_WIDTH);
    write_cell(text, *missing->reason ? missing->reason : missing->first_node, 0);
    tr_buf_printf(text, "\n");
  }
}

static tr_status_t draw(printer_t *printer, const Tryst__V1__GraphDescription *description) {
  const tr_arguments_t *arguments = &printer->arguments;
  TR_TRY(tr_status_annotate(tr_cluster_parse(tr_flag(arguments, "cluster"), &printer->cluster), "--cluster"));
  TR_VECTOR(const char *) targets = {0};
  for (int i = 0; i < arguments->given_count; i++) {
    if (!(arguments->given[i].flag->traits & TR_FLAG_REPEATS)) continue;
    const char *tensor;
    TR_TRY(tr_graph_resolve_output(printer->graph, arguments->given[i].value, &tensor));
    TR_PUSH(&printer->arena, &targets, tensor);
  }
  const tr_tensor_infos_t *outputs = &printer->graph->model.signature.outputs;
  bool is_chosen = targets.count;
  for (int i = 0; !is_chosen && i < outputs->count; i++) TR_PUSH(&printer->arena, &targets, outputs->items[i].tensor);
  is_chosen = targets.count;
  for (size_t i = 0; !is_chosen && i < description->n_outputs; i++)
    TR_PUSH(&printer->arena, &targets, description->outputs[i]->tensor);
  TR_PUSH(&printer->arena, &targets, NULL);
  return tr_model_draw(&printer->graph->model, &printer->cluster, targets.items, &printer->arena, &printer->text);
}

static tr_status_t describe(void *context) {
  printer_t *printer = context;
  const tr_arguments_t *arguments = &printer->arguments;
  bool is_drawing = tr_flag(arguments, "dot");
  TR_REQUIRE(!is_drawing || !tr_flag(arguments, "json"), "--dot and --json exclude each other");
  TR_REQUIRE(!is_drawing || tr_flag(arguments, "cluster"), "--dot needs --cluster SPEC");
  TR_REQUIRE(
      is_drawing || !(tr_flag(arguments, "cluster") || tr_flag(arguments, "step") || tr_flag(arguments, "fetch")),
      "--cluster, --step and --fetch have no effect without --dot");
  Tryst__V1__GraphDescription description;
  tr_model_describe(&printer->graph->model, &printer->arena, &description);
  if (is_drawing) return draw(printer, &description);
  if (tr_flag(arguments, "json")) {
    tr_message_to_json(&description, &printer->text);
    tr_buf_printf(&printer->text, "\n");
  } else {
    write_description(printer, &description);
  }
  return TR_OK;
}

tryst_status_t tryst_graph_describe(const tryst_graph_t *graph, tryst_list_t options, char **out_text) {
  *out_text = NULL;
  printer_t printer = {.graph = graph};
  tr_status_t status = tr_arguments_from_options(TR_FLAG_TABLES(tr_describe_flags), options, &printer.arguments);
  if (!status) status = tr_arena_guard(&printer.arena, describe, &printer);
  if (!status) status = tr_text_of_buf(&printer.text, out_text);
  tr_buf_deinit(&printer.text);
  tr_arena_deinit(&printer.arena);
  tr_cluster_deinit(&printer.cluster);
  tr_arguments_deinit(&printer.arguments);
  return status;
}
