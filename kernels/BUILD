load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "kernels",
    srcs = ["registry.c"],
    hdrs = ["registry.h"],
    visibility = visible_from("kernels"),
    deps = [
        "//executor:kernel",
        "//kernels/array",
        "//kernels/indexing",
        "//kernels/io",
        "//kernels/linalg",
        "//kernels/math",
        "//kernels/nn",
        "//kernels/quantization",
        "//kernels/random",
        "//kernels/reduce",
        "//kernels/segment",
        "//kernels/state",
        "//kernels/strings",
    ],
)
