load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "collective",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["collectives.h"],
    ),
    hdrs = ["collectives.h"],
    visibility = visible_from("collective"),
    deps = [
        "//executor",
        "//monitor",
        "//rpc",
    ],
)

cc_library(
    name = "internals",
    testonly = True,
    hdrs = ["ring.h", "roster.h"],
    visibility = ["//tests/collective:__pkg__"],
    deps = [":collective"],
)
