load("//tools:layers.bzl", "visible_from")

# All that kernels know of the executor.
cc_library(
    name = "kernel",
    srcs = ["kernel.c"],
    hdrs = ["kernel.h"],
    visibility = visible_from("executor"),
    deps = [
        "//device",
        "//graph:node",
    ],
)
