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
    visibility = visible_from("worker/collective"),
    deps = [
        "//executor",
        "//monitor",
        "//rpc/link",
    ],
)

cc_library(
    name = "internals",
    testonly = True,
    hdrs = ["members.h", "packets.h", "ring.h"],
    visibility = ["//tests/worker/collective:__pkg__"],
    deps = [":collective"],
)
