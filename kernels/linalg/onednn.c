#include "kernels/linalg/onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>

#include "base/alloc.h"
#include "device/constants.h"
#include "kernels/common/pieces.h"

static tr_status_t check(dnnl_status_t result) {
  switch (result) {
    case dnnl_success: return TR_OK;
    case dnnl_out_of_memory: return tr_out_of_memory();
    case dnnl_unimplemented: return tr_error(TR_UNIMPLEMENTED, "oneDNN has no code for this shape");
    default: return tr_error(TR_INTERNAL, "oneDNN failed: %s", dnnl_status2str(result));
  }
}

// oneDNN has one cap for the process, and ignores all requests after its first use.
static void cap_isa(const tr_call_t *call) {
  tr_isa_t isa = call->context->device->isa;
  if (isa != TR_ISA_AVX512) dnnl_set_max_cpu_isa(isa == TR_ISA_AVX2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
}

typedef struct {
  tr_object_t object;
  tr_onednn_shape_t shape;
  dnnl_engine_t engine;
  dnnl_memory_desc_t layout;  // Of the packed filter.
  bool chose_layout;
  dnnl_primitive_t convolve;  // NULL if there is no fast code.
  dnnl_primitive_t pack;      // Only if it chose the layout.
} primitive_t;

struct tr_packed_filters {
  tr_object_t object;
  dnnl_memory_desc_t layout;
  tr_constant_t *shared;  // Lets other plans with the same constant filter share `bytes`.
  tr_tensor_t bytes;      // A row for each filter.
};

static void destroy_primitive(tr_object_t *object) {
  primitive_t *primitive = (primitive_t *)object;
  dnnl_primitive_destroy(primitive->convolve);
  dnnl_primitive_destroy(primitive->pack);
  tr_free(primitive);
}

static void release_primitive(primitive_t **primitive) { tr_release((tr_object_t *)*primitive); }

static void destroy_filters(tr_object_t *object) {
  tr_release((tr_object_t *)((tr_packed_filters_t *)object)->shared);
  tr_tensor_release(&((tr_packed_filters_t *)object)->bytes);
  tr_free(object);
}

void tr_packed_filters_release(tr_packed_filters_t **filters) { tr_release((tr_object_t *)*filters); }

void tr_onednn_cache_deinit(tr_onednn_cache_t *cache) {
  for (int i = 0; i < TR_CACHED_PRIMITIVES; i++) tr_release(cache->primitives[i]);
  for (int i = 0; i < TR_FILTER_FORMS; i++) tr_release(cache->filters[i]);
  tr_release(cache->filter_summary);
  if (cache->engine) dnnl_engine_destroy(cache->engine);
}

// A product as a convolution of an image of one line. oneDNN's order is batch, channels, then the axes, whatever the
// layout.
typedef struct {
  dnnl_memory_desc_t input, output, plain_filter, any_filter;
} description_t;

static tr_status_t describe(const tr_onednn_shape_t *shape, description_t *out) {
  dnnl_dims_t input = {1, shape->depth, 1, shape->rows};
  dnnl_dims_t output = {1, shape->columns, 1, shape->rows};
  dnnl_dims_t filter = {shape->columns, shape->depth, 1, 1};
  TR_TRY(check(dnnl_memory_desc_init_by_tag(&out->input, 4, input, dnnl_f32, dnnl_nhwc)));
  TR_TRY(check(dnnl_memory_desc_init_by_tag(&out->output, 4, output, dnnl_f32, dnnl_nhwc)));
  TR_TRY(check(dnnl_memory_desc_init_by_tag(&out->plain_filter, 4, filter, dnnl_f32, dnnl_hwio)));
  return check(dnnl_memory_desc_init_by_tag(&out->any_filter, 4, filter, dnnl_f32, dnnl_format_tag_any));
}

static void destroy_attrs(dnnl_primitive_attr_t *attrs) { dnnl_primitive_attr_destroy(*attrs); }
static void destroy_choice(dnnl_primitive_desc_t *choice) { dnnl_primitive_desc_destroy(*choice); }

// Its other implementations are reference code.
static bool is_generated_code(const_dnnl_primitive_desc_t choice) {
  const char *name = "";
  dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, (void *)&name);
  return strncmp(name, "jit", 3) == 0 || strncmp(name, "brg", 3) == 0;
}

static tr_status_t compile(primitive_t *primitive) {
  description_t text = {0};
  TR_TRY(describe(&primitive->shape, &text));
  dnnl_convolution_desc_t request;
  const dnnl_dims_t strides = {1, 1}, padding = {0};
  TR_TRY(check(dnnl_convolution_forward_desc_init(
      &request, dnnl_forward_inference, dnnl_convolution_direct, &text.input,
      primitive->chose_layout ? &text.any_filter : &primitive->layout, NULL, &text.output, strides, padding, padding)));
  TR_CLEANUP(destroy_attrs) dnnl_primitive_attr_t attrs = NULL;
  TR_TRY(check(dnnl_primitive_attr_create(&attrs)));
  TR_TRY(check(dnnl_primitive_attr_set_scratchpad_mode(attrs, dnnl_scratchpad_mode_user)));  // So runs may overlap.
  TR_CLEANUP(destroy_choice) dnnl_primitive_desc_t choice = NULL;
  dnnl_status_t result = dnnl_primitive_desc_create(&choice, &request, attrs, primitive->engine, NULL);
  if (result == dnnl_unimplemented || (result == dnnl_success && !is_generated_code(choice))) return TR_OK;
  TR_TRY(check(result));
  TR_TRY(check(dnnl_primitive_create(&primitive->convolve, choice)));
  if (!primitive->chose_layout) return TR_OK;

  primitive->layout = *dnnl_primitive_desc_query_md(choice, dnnl_query_weights_md, 0);
  TR_CLEANUP(destroy_choice) dnnl_primitive_desc_t reorder = NULL;
  TR_TRY(check(dnnl_reorder_primitive_desc_create(&reorder, &text.plain_filter, primitive->engine, &primitive->layout,
                                                  primitive->engine, attrs)));
  return check(dnnl_primitive_create(&primitive->pack, reorder));
}

static tr_status_t create_primitive_locked(tr_onednn_cache_t *cache, const tr_onednn_shape_t *shape,
                                           const dnnl_memory_desc_t *layout, tr_object_t **out_primitive) {
  static const tr_class_t type = {"oneDNN primitive", destroy_primitive};
  if (!cache->engine) TR_TRY(check(dnnl_engine_create(&cache->engine, dnnl_cpu, 0)));
  TR_CLEANUP(release_primitive) primitive_t *primitive = TR_NEW(primitive_t);
  if (!primitive) return tr_out_of_memory();
  tr_object_init(&primitive->object, &type);
  primitive->shape = *shape;
  primitive->engine = cache->engine;
  primitive->chose_layout = !layout;
  if (layout) primitive->layout = *layout;
  TR_TRY(compile(primitive));
  tr_release(*out_primitive);
  *out_primitive = tr_retain(&primitive->object);
  return TR_OK;
}

static bool suits(const tr_object_t *object, const tr_onednn_shape_t *shape, const dnnl_memory_desc_t *layout) {
  const primitive_t *primitive = (const primitive_t *)object;
  if (!primitive || memcmp(&primitive->shape, shape, sizeof *shape) != 0) return false;
  return layout ? dnnl_memory_desc_equal(layout, &primitive->layout) : primitive->chose_layout;
}

// Without a layout, the primitive chooses one. The caller releases it even if this fails.
static tr_status_t find_primitive(const tr_call_t *call, tr_onednn_cache_t *cache, const tr_onednn_shape_t *shape,
                                  const dnnl_memory_desc_t *layout, primitive_t **out_primitive) {
  tr_object_t **primitives = cache->primitives;
  tr_status_t status = TR_OK;
  int index = 0;
  tr_lock(&cache->mutex);
  while (index < TR_CACHED_PRIMITIVES && !suits(primitives[index], shape, layout)) index++;
  if (index == TR_CACHED_PRIMITIVES) {
    cap_isa(call);
    status = create_primitive_locked(cache, shape, layout, &primitives[--index]);
  }
  tr_object_t *found = tr_retain(primitives[index]);
  for (; index > 0; index--) primitives[index] = primitives[index - 1];
  primitives[0] = found;
  tr_unlock(&cache->mutex);
  *out_primitive = (primitive_t *)found;
  TR_TRY(status);
  return check((*out_primitive)->convolve ? dnnl_success : dnnl_unimplemented);
}

// What one thread needs to run a primitive.
enum { SOURCE, DESTINATION, SCRATCHPAD, WEIGHTS, ARGUMENT_COUNT };
typedef struct {
  dnnl_primitive_t primitive;
  dnnl_stream_t stream;
  tr_tensor_t scratchpad;
  int argument_count;
  dnnl_exec_arg_t arguments[ARGUMENT_COUNT];
} runner_t;

static void runner_deinit(runner_t *runner) {
  for (int i = 0; i < runner->argument_count; i++) dnnl_memory_destroy(runner->arguments[i].memory);
  dnnl_stream_destroy(runner->stream);
  tr_tensor_release(&runner->scratchpad);
}

static tr_status_t runner_init(const tr_call_t *call, dnnl_engine_t engine, dnnl_primitive_t primitive,
                               int argument_count, runner_t *runner) {
  static const int roles[] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD, DNNL_ARG_WEIGHTS};
  runner->primitive = primitive;
  const_dnnl_primitive_desc_t choice = NULL;
  TR_TRY(check(dnnl_primitive_get_primitive_desc(primitive, &choice)));
  TR_TRY(check(dnnl_stream_create(&runner->stream, engine, dnnl_stream_default_flags)));
  for (int i = 0; i < argument_count; i++) {
    const dnnl_memory_desc_t *layout = dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, roles[i]);
    void *data = DNNL_MEMORY_NONE;
    if (i == SCRATCHPAD) {
      int64_t size = (int64_t)dnnl_memory_desc_get_size(layout);
      TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(size), &runner->scratchpad));
      data = tr_tensor_data(&runner->scratchpad);
    }
    runner->arguments[i].arg = roles[i];
    TR_TRY(check(dnnl_memory_create(&runner->arguments[i].memory, layout, engine, data)));
    runner->argument_count++;
  }
  return TR_OK;
}

static tr_status_t runner_run(runner_t *runner, const void *source, const void *weights, void *destination) {
  TR_TRY(check(dnnl_memory_set_data_handle(runner->arguments[SOURCE].memory, (void *)source)));
  TR_TRY(check(dnnl_memory_set_data_handle(runner->arguments[DESTINATION].memory, destination)));
  if (weights) TR_TRY(check(dnnl_memory_set_data_handle(runner->arguments[WEIGHTS].memory, (void *)weights)));
  return check(dnnl_primitive_execute(runner->primitive, runner->stream, runner->argument_count, runner->arguments));
}

static char *filter_at(const tr_packed_filters_t *filters, int64_t index) {
  return (char *)tr_tensor_data(&filters->bytes) + index * tr_tensor_dims(&filters->bytes)[1];
}

typedef struct {
  const tr_call_t *call;
  const primitive_t *primitive;
  const tr_filter_source_t *source;
  int64_t filter_floats;
  tr_packed_filters_t *filters;
} packing_t;

static tr_status_t pack_piece(void *context, int64_t begin, int64_t end) {
  const packing_t *packing = context;
  const tr_filter_source_t *source = packing->source;
  TR_CLEANUP(runner_deinit) runner_t runner = {0};
  TR_TRY(runner_init(packing->call, packing->primitive->engine, packing->primitive->pack, WEIGHTS, &runner));
  if (!source->derive) return runner_run(&runner, source->data, NULL, filter_at(packing->filters, 0));
  TR_AUTO_TENSOR plain = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(packing->call), TR_FLOAT, TR_SHAPE(packing->filter_floats), &plain));
  for (int64_t i = begin; i < end; i++) {
    source->derive(source->context, (int)i, tr_tensor_data(&plain));
    TR_TRY(runner_run(&runner, tr_tensor_data(&plain), NULL, filter_at(packing->filters, i)));
  }
  return TR_OK;
}

static tr_status_t pack(const tr_call_t *call, const primitive_t *primitive, const tr_filter_source_t *source,
                        tr_packed_filters_t **out_filters) {
  static const tr_class_t type = {"packed filters", destroy_filters};
  tr_packed_filters_t *filters = *out_filters = TR_NEW(tr_packed_filters_t);
  if (!filters) return tr_out_of_memory();
  tr_object_init(&filters->object, &type);
  filters->layout = primitive->layout;
  int64_t size = (int64_t)dnnl_memory_desc_get_size(&filters->layout);
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(source->count, size), &filters->bytes));
  packing_t packing = {call, primitive, source, size / (int64_t)sizeof(float), filters};
  double nanos = (double)packing.filter_floats;
  return tr_call_pieces(call, source->count, tr_piece_size(call, source->count, source->count, nanos), nanos,
                        pack_piece, &packing);
}

tr_status_t tr_onednn_pack(const tr_call_t *call, tr_onednn_cache_t *cache, const tr_onednn_shape_t *shape,
                           const tr_filter_source_t *source, tr_packed_filters_t **out_filters) {
  TR_CLEANUP(release_primitive) primitive_t *primitive = NULL;
  TR_TRY(find_primitive(call, cache, shape, NULL, &primitive));
  if (!cache->has_constant_filter) return pack(call, primitive, source, out_filters);

  tr_object_t **slot = &cache->filters[source->form];
  tr_lock(&cache->mutex);
  bool is_cached = *slot && dnnl_memory_desc_equal(&((tr_packed_filters_t *)*slot)->layout, &primitive->layout);
  if (is_cached) *out_filters = (tr_packed_filters_t *)tr_retain(*slot);
  tr_unlock(&cache->mutex);
  if (is_cached) return TR_OK;

  TR_TRY(pack(call, primitive, source, out_filters));
  TR_TRY(tr_constant_share(call->context->device->constants, &(*out_filters)->bytes, &(*out_filters)->shared));
  tr_lock(&cache->mutex);
  tr_object_t *former = *slot;
  *slot = tr_retain(&(*out_filters)->object);
  tr_unlock(&cache->mutex);
  tr_release(former);
  return TR_OK;
}

tr_status_t tr_onednn_multiply(const tr_call_t *call, tr_onednn_cache_t *cache, const tr_onednn_shape_t *shape,
                               const tr_onednn_run_t *run) {
  TR_CLEANUP(release_primitive) primitive_t *primitive = NULL;
  TR_TRY(find_primitive(call, cache, shape, &run->filters->layout, &primitive));
  TR_CLEANUP(runner_deinit) runner_t runner = {0};
  TR_TRY(runner_init(call, primitive->engine, primitive->convolve, ARGUMENT_COUNT, &runner));
  for (int64_t i = run->begin; i < run->end; i++) {
    TR_TRY(runner_run(&runner, run->input + i * run->input_step, filter_at(run->filters, i),
                      run->output + i * run->output_step));
  }
  return TR_OK;
}
