#include "graph/passes/checkpoints.h"
#include "graph/passes/optimizer_passes.h"
#include "graph/passes/prune.h"

tr_optimizer_options_t tr_optimizer_from_options(const Tensorflow__GraphOptions *options) {
  static const Tensorflow__RewriterConfig default_rewriter = TENSORFLOW__REWRITER_CONFIG__INIT;
  static const Tensorflow__OptimizerOptions default_classic = TENSORFLOW__OPTIMIZER_OPTIONS__INIT;
  const Tensorflow__RewriterConfig *rewriter =
      options && options->rewrite_options ? options->rewrite_options : &default_rewriter;
  const Tensorflow__OptimizerOptions *classic =
      options && options->optimizer_options ? options->optimizer_options : &default_classic;
  if (rewriter->disable_meta_optimizer) return (tr_optimizer_options_t){0};
  const Tensorflow__RewriterConfig__Toggle off = TENSORFLOW__REWRITER_CONFIG__TOGGLE__OFF;
  bool is_level_one = classic->opt_level != TENSORFLOW__OPTIMIZER_OPTIONS__LEVEL__L0;
  return (tr_optimizer_options_t){
      .folds_constants = rewriter->constant_folding != off && (is_level_one || classic->do_constant_folding),
      .merges_duplicates = rewriter->common_subgraph_elimination != off &&
                           (is_level_one || classic->do_common_subexpression_elimination),
      .bypasses_identities = rewriter->dependency_optimization != off,
      .fuses_products = rewriter->remapping != off,
      .fuses_elementwise = rewriter->arithmetic_optimization != off,
      .moves_embedding_work = true,
  };
}

bool tr_options_inline_calls(const Tensorflow__GraphOptions *options) {
  const Tensorflow__RewriterConfig *rewriter = options ? options->rewrite_options : NULL;
  return !rewriter || (!rewriter->disable_meta_optimizer &&
                       rewriter->function_optimization != TENSORFLOW__REWRITER_CONFIG__TOGGLE__OFF);
}

tr_status_t tr_graph_optimize(tr_graph_t *graph, const tr_optimizer_options_t *optimizer) {
  if (optimizer->bypasses_identities) tr_graph_skip_unread(graph);
  if (optimizer->folds_constants || optimizer->merges_duplicates || optimizer->bypasses_identities) {
    tr_graph_simplify(graph, optimizer);
    TR_TRY(tr_graph_prune(graph));
  }
  if (optimizer->fuses_products) {
    tr_graph_fuse_products(graph, optimizer);
    TR_TRY(tr_graph_prune(graph));
  }
  if (optimizer->fuses_elementwise) {
    tr_graph_fuse_elementwise(graph);
    TR_TRY(tr_graph_prune(graph));
  }
  return tr_graph_mark_deferrals(graph);
}
