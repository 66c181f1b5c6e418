load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "kernels",
    srcs = ["registry.c"],
    hdrs = ["registry.h"],
    visibility = visible_from("kernels"),
    deps = [
        "//executor:kernel",
        "//kernels/array",
        "//kernels/image",
        "//kernels/indexing",
        "//kernels/io",
        "//kernels/linalg",
        "//kernels/math",
        "//kernels/nn",
        "//kernels/parsing",
        "//kernels/quantization",
        "//kernels/ragged",
        "//kernels/random",
        "//kernels/reduce",
        "//kernels/segment",
        "//kernels/sparse",
        "//kernels/state",
        "//kernels/strings",
        "//kernels/summary",
    ],
)
