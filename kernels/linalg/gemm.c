#include "kernels/linalg/gemm.h"

#include "kernels/common/pieces.h"
#include "kernels/linalg/loops.h"
#include "kernels/linalg/onednn.h"

enum {
  MAX_SMALL_TERMS = 1 << 16,  // Up to here, entering oneDNN costs more than it saves.
  BLOCK_SIZE = 256,
  LINE_FLOATS = 16,
  ALIASING_FLOATS = 128,
  MIN_REUSE = 12,         // How often a block must be read to repay copying it.
  MIN_COPIED_SIDE = 264,  // oneDNN makes its own copies if the sides of `c` have twice this harmonic mean.
  MAX_PIECE_LENGTH = 1024,
};

static const tr_linalg_loops_t *loops_for(tr_isa_t isa) { return TR_FOR_ISA(tr_linalg_loops, isa); }

void tr_epilogue_apply(const tr_epilogue_t *epilogue, void *output, tr_matrix_block_t block) {
  if (epilogue) loops_for(epilogue->isa)->finish[epilogue->dtype](epilogue, output, block);
}

static tr_matrix_t matrix_from(tr_matrix_t matrix, size_t element_size, int64_t row, int64_t column) {
  int64_t first = matrix.is_transposed ? column * matrix.stride + row : row * matrix.stride + column;
  matrix.data = (const char *)matrix.data + first * (int64_t)element_size;
  return matrix;
}

// The product that gives one block of `c`.
static tr_gemm_t gemm_for_block(const tr_gemm_t *whole, tr_matrix_block_t block) {
  size_t size = tr_dtype_size(whole->dtype);
  tr_gemm_t part = *whole;
  part.rows = block.rows;
  part.columns = block.columns;
  part.a = matrix_from(whole->a, size, block.first_row, 0);
  part.b = matrix_from(whole->b, size, 0, block.first_column);
  part.c = (char *)whole->c + (block.first_row * whole->c_stride + block.first_column) * (int64_t)size;
  return part;
}

// Copies stored rows to a stride at which they spread over all the cache's sets.
static void spread_rows(tr_matrix_t *matrix, int64_t rows, int64_t length, float *scratch) {
  int64_t stride = (tr_divide_up(length, LINE_FLOATS) | 1) * LINE_FLOATS;
  for (int64_t i = 0; i < rows; i++) {
    memcpy(scratch + i * stride, (const float *)matrix->data + i * matrix->stride, (size_t)length * sizeof(float));
  }
  *matrix = (tr_matrix_t){scratch, stride, matrix->is_transposed};
}

// oneDNN reads middling operands where they lie, stepping down their stored rows. At strides that are multiples of a
// large power of two, as those of most layers are, the rows then evict one another and it runs at half its speed.
static tr_status_t multiply_floats(const tr_call_t *call, const tr_gemm_t *gemm) {
  bool copies_a = gemm->a.is_transposed && gemm->a.stride % ALIASING_FLOATS == 0 && gemm->columns >= MIN_REUSE;
  bool copies_b = !gemm->b.is_transposed && gemm->b.stride % ALIASING_FLOATS == 0 && gemm->rows >= MIN_REUSE;
  bool copies_itself = gemm->rows * gemm->columns >= MIN_COPIED_SIDE * (gemm->rows + gemm->columns);
  if (copies_itself || !(copies_a || copies_b)) return tr_onednn_gemm(call, gemm);

  const int64_t block_floats = (int64_t)BLOCK_SIZE * (BLOCK_SIZE + LINE_FLOATS);
  TR_AUTO_TENSOR scratch = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_FLOAT, TR_SHAPE(2, block_floats), &scratch));
  int64_t most_rows = copies_a ? BLOCK_SIZE : gemm->rows;
  int64_t most_depth = tr_divide_up(gemm->depth, tr_divide_up(gemm->depth, BLOCK_SIZE));
  for (int64_t j = 0; j < gemm->columns; j += BLOCK_SIZE) {
    int64_t columns = TR_MIN(BLOCK_SIZE, gemm->columns - j);
    for (int64_t k = 0; k < gemm->depth; k += most_depth) {
      int64_t depth = TR_MIN(most_depth, gemm->depth - k);
      tr_matrix_t b = matrix_from(gemm->b, sizeof(float), k, j);
      if (copies_b) spread_rows(&b, depth, columns, scratch.data);
      for (int64_t i = 0; i < gemm->rows; i += most_rows) {
        tr_gemm_t part = gemm_for_block(gemm, (tr_matrix_block_t){i, TR_MIN(most_rows, gemm->rows - i), j, columns});
        part.depth = depth;
        part.a = matrix_from(part.a, sizeof(float), 0, k);
        part.b = b;
        part.accumulates |= k > 0;
        if (copies_a) spread_rows(&part.a, depth, part.rows, (float *)scratch.data + block_floats);
        TR_TRY(tr_onednn_gemm(call, &part));
      }
    }
  }
  return TR_OK;
}

tr_status_t tr_gemm(const tr_call_t *call, const tr_gemm_t *gemm) {
  if (gemm->dtype == TR_FLOAT && tr_gemm_terms(gemm) > MAX_SMALL_TERMS) return multiply_floats(call, gemm);
  if (gemm->columns > 0) loops_for(call->context->device->isa)->multiply[gemm->dtype](gemm);
  return TR_OK;
}

// The longer side of `c` is cut into pieces, so that the operand that each piece reads whole is the smaller one.
typedef struct {
  const tr_call_t *call;
  const tr_gemm_t *gemm;
  const tr_epilogue_t *epilogue;
  bool cuts_rows;
} job_t;

static tr_status_t multiply_piece(void *context, int64_t begin, int64_t end) {
  const job_t *job = context;
  tr_matrix_block_t block = job->cuts_rows ? (tr_matrix_block_t){begin, end - begin, 0, job->gemm->columns}
                                           : (tr_matrix_block_t){0, job->gemm->rows, begin, end - begin};
  tr_gemm_t part = gemm_for_block(job->gemm, block);
  TR_TRY(tr_gemm(job->call, &part));
  tr_epilogue_apply(job->epilogue, job->gemm->c, block);
  return TR_OK;
}

tr_status_t tr_gemm_sharded(const tr_call_t *call, const tr_gemm_t *gemm, const tr_epilogue_t *epilogue) {
  if (gemm->rows == 0 || gemm->columns == 0) return TR_OK;
  job_t job = {call, gemm, epilogue, gemm->rows >= gemm->columns};
  int64_t length = job.cuts_rows ? gemm->rows : gemm->columns;
  if (tr_gemm_terms(gemm) <= MAX_SMALL_TERMS) return multiply_piece(&job, 0, length);
  // A thin product takes as long as reading its larger operand does.
  double breadth = (double)TR_MAX(TR_MIN(gemm->rows, gemm->columns), 4);
  double nanos = breadth * (double)gemm->depth * TR_TERM_NANOS * (gemm->dtype == TR_FLOAT ? 1 : 2);
  int64_t size = tr_divide_up(tr_piece_size(call, length, MAX_PIECE_LENGTH, nanos), LINE_FLOATS) * LINE_FLOATS;
  return tr_call_pieces(call, length, size, nanos, multiply_piece, &job);
}
