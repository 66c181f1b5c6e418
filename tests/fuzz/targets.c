#include "tests/fuzz/target.h"

extern const fuzz_target_t fuzz_literal, fuzz_npy, fuzz_text_format, fuzz_tensor, fuzz_cluster_spec, fuzz_environment,
    fuzz_attrs, fuzz_model, fuzz_checkpoint, fuzz_checkpoint_v1, fuzz_vocabulary, fuzz_example, fuzz_image, fuzz_wav,
    fuzz_strings, fuzz_records, fuzz_snapshot, fuzz_protos, fuzz_embeddings, fuzz_iterator, fuzz_graph, fuzz_kernel,
    fuzz_session, fuzz_master_service, fuzz_worker_service, fuzz_eager_service, fuzz_jobs_service,
    fuzz_rendezvous_service, fuzz_link, fuzz_s3, fuzz_partition;

const fuzz_target_t *const fuzz_targets[] = {&fuzz_literal,        &fuzz_npy,
                                             &fuzz_text_format,    &fuzz_tensor,
                                             &fuzz_cluster_spec,   &fuzz_environment,
                                             &fuzz_attrs,          &fuzz_model,
                                             &fuzz_checkpoint,     &fuzz_checkpoint_v1,
                                             &fuzz_vocabulary,     &fuzz_example,
                                             &fuzz_image,          &fuzz_wav,
                                             &fuzz_strings,        &fuzz_records,
                                             &fuzz_snapshot,       &fuzz_protos,
                                             &fuzz_embeddings,     &fuzz_iterator,
                                             &fuzz_graph,          &fuzz_kernel,
                                             &fuzz_session,        &fuzz_master_service,
                                             &fuzz_worker_service, &fuzz_eager_service,
                                             &fuzz_jobs_service,   &fuzz_rendezvous_service,
                                             &fuzz_link,           &fuzz_s3,
                                             &fuzz_partition,      NULL};
