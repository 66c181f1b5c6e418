#include "kernels/registry.h"

#include "graph/passes/composites.h"
#include "kernels/array/family.h"
#include "kernels/control/family.h"
#include "kernels/ctc/family.h"
#include "kernels/data/family.h"
#include "kernels/data/files/family.h"
#include "kernels/data/transforms/family.h"
#include "kernels/embedding/family.h"
#include "kernels/exchange/family.h"
#include "kernels/image/family.h"
#include "kernels/indexing/family.h"
#include "kernels/io/family.h"
#include "kernels/linalg/family.h"
#include "kernels/lists/family.h"
#include "kernels/math/family.h"
#include "kernels/nn/family.h"
#include "kernels/parsing/family.h"
#include "kernels/quantization/family.h"
#include "kernels/queues/family.h"
#include "kernels/ragged/family.h"
#include "kernels/random/family.h"
#include "kernels/reduce/family.h"
#include "kernels/saving/family.h"
#include "kernels/segment/family.h"
#include "kernels/signal/family.h"
#include "kernels/solvers/family.h"
#include "kernels/sparse/family.h"
#include "kernels/state/family.h"
#include "kernels/strings/family.h"
#include "kernels/summary/family.h"
#include "kernels/tables/family.h"
#include "kernels/training/family.h"

static const tr_kernel_def_t *const *const families[] = {
    tr_array_family,            //
    tr_image_family,            //
    tr_indexing_family,         //
    tr_control_family,          //
    tr_ctc_family,              //
    tr_data_family,             //
    tr_data_files_family,       //
    tr_data_transforms_family,  //
    tr_embedding_family,        //
    tr_exchange_family,         //
    tr_io_family,               //
    tr_linalg_family,           //
    tr_lists_family,            //
    tr_math_family,             //
    tr_nn_family,               //
    tr_parsing_family,          //
    tr_quantization_family,     //
    tr_queues_family,           //
    tr_ragged_family,           //
    tr_random_family,           //
    tr_reduce_family,           //
    tr_saving_family,           //
    tr_segment_family,          //
    tr_signal_family,           //
    tr_solvers_family,          //
    tr_sparse_family,           //
    tr_state_family,            //
    tr_strings_family,          //
    tr_summary_family,          //
    tr_tables_family,           //
    tr_training_family,         //
};

tr_status_t tr_ops_add_standard_kernels(tr_ops_t *ops) {
  for (size_t i = 0; i < TR_COUNT_OF(families); i++) {
    for (const tr_kernel_def_t *const *table = families[i]; *table; table++) TR_TRY(tr_ops_add_kernels(ops, *table));
  }
  return tr_ops_add_composites(ops);
}
