load("//tools:layers.bzl", "visible_from")

filegroup(
    name = "worker_files",
    srcs = glob(["*.c", "*.h"], exclude = ["worker_service.h"]),
    visibility = ["//worker:__pkg__"],
)

cc_library(
    name = "tf_compat",
    hdrs = glob(["worker_service.h"], allow_empty = True),
    visibility = visible_from("worker/tf_compat"),
    deps = ["//worker"],
)
