load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "global",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["global_rendezvous.h"],
    ),
    hdrs = ["global_rendezvous.h"],
    visibility = visible_from("rendezvous/global"),
    deps = [
        "//executor",
        "//monitor",
        "//rpc/link",
    ],
)

cc_library(
    name = "internals",
    testonly = True,
    hdrs = ["store.h"],
    visibility = ["//tests/rendezvous/global:__pkg__"],
    deps = [":global"],
)
