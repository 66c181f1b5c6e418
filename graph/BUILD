load("//tools:layers.bzl", "visible_from")

package(default_visibility = visible_from("graph"))

NODE_FILES = [
    "builtin_ops.c",
    "node.*",
    "op.*",
]

# Ops, nodes and attrs, without the passes.
cc_library(
    name = "node",
    srcs = glob(NODE_FILES),
    hdrs = [
        "node.h",
        "op.h",
    ],
    deps = ["//tensor"],
)

cc_library(
    name = "cluster",
    srcs = ["cluster.c"],
    hdrs = ["cluster.h"],
    deps = ["//base"],
)

cc_library(
    name = "graph",
    srcs = glob(
        ["*.c"],
        exclude = NODE_FILES + ["cluster.*"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = NODE_FILES + ["cluster.*"],
    ),
    deps = [
        ":cluster",
        ":node",
        "//base:heap",
        "//proto:services",
    ],
)
