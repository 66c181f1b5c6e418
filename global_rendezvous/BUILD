load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "global_rendezvous",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["global_rendezvous.h"],
    ),
    hdrs = ["global_rendezvous.h"],
    visibility = visible_from("global_rendezvous"),
    deps = [
        "//executor",
        "//kernels/common:for_services",
        "//monitor",
        "//rpc",
    ],
)

cc_library(
    name = "internals",
    testonly = True,
    hdrs = ["store.h"],
    visibility = ["//tests/global_rendezvous:__pkg__"],
    deps = [":global_rendezvous"],
)
