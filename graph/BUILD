load("//tools:layers.bzl", "visible_from")

NODE_FILES = [
    "node",
    "op",
]

# Ops, nodes and attrs, without the passes.
cc_library(
    name = "node",
    srcs = [name + ".c" for name in NODE_FILES],
    hdrs = [name + ".h" for name in NODE_FILES],
    visibility = visible_from("graph"),
    deps = ["//tensor"],
)

cc_library(
    name = "cluster",
    srcs = ["cluster.c"],
    hdrs = ["cluster.h"],
    visibility = visible_from("graph"),
    deps = ["//base"],
)
