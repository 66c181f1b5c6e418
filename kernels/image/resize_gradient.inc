// Spreads the gradients of whole images back over the pixels that they were taken from.
static void TR_FN(spread_images)(void *context, int64_t begin, int64_t end) {
  const resize_t *job = context;
  int64_t channels = job->channels;
  int64_t old_row_size = job->columns.old_size * channels;
  const TR_T *from =
      (const TR_T *)tr_tensor_data(job->input) + begin * job->rows.new_size * job->columns.new_size * channels;
  for (int64_t row = begin * job->rows.new_size; row < end * job->rows.new_size; row++) {
    TR_T *image = (TR_T *)tr_tensor_data(job->output) + row / job->rows.new_size * job->rows.old_size * old_row_size;
    const tr_tap_t *row_taps = tr_taps_at(&job->rows, row % job->rows.new_size);
    for (int64_t x = 0; x < job->columns.new_size; x++, from += channels) {
      const tr_tap_t *column_taps = tr_taps_at(&job->columns, x);
      for (int64_t i = 0; i < job->rows.width; i++) {
        for (int64_t j = 0; j < job->columns.width; j++) {
          TR_T *restrict to = image + row_taps[i].source * old_row_size + column_taps[j].source * channels;
          TR_T weight = row_taps[i].weight * column_taps[j].weight;
          for (int64_t c = 0; c < channels; c++) to[c] += weight * from[c];
        }
      }
    }
  }
}
