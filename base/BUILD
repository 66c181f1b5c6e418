load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "base",
    srcs = glob(
        ["*.c"],
        exclude = [
            "heap.c",
            "sweep.c",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "heap.h",
            "on_demand.h",
            "sweep.h",
        ],
    ),
    linkopts = [
        "-lgomp",
        "-lm",
        "-pthread",
    ],
    visibility = visible_from("base"),
    deps = [
        "//third_party:xxhash",
    ],
)

cc_library(
    name = "heap",
    srcs = ["heap.c"],
    hdrs = ["heap.h"],
    visibility = visible_from("base"),
    deps = [":base"],
)

cc_library(
    name = "on_demand",
    hdrs = ["on_demand.h"],
    visibility = visible_from("base"),
)

cc_library(
    name = "sweep",
    srcs = ["sweep.c"],
    hdrs = ["sweep.h"],
    visibility = visible_from("base"),
    deps = [":base"],
)
