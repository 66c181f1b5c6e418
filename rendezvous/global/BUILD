load("//tools:layers.bzl", "visible_from")

PUBLIC_HEADERS = [
    "global_rendezvous.h",
    "owner.h",
    "transfer.h",
    "transfer_ends.h",
]

cc_library(
    name = "global",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ),
    hdrs = PUBLIC_HEADERS,
    visibility = visible_from("rendezvous/global"),
    deps = [
        "//device",
        "//graph:cluster",
        "//graph:node",
        "//monitor",
        "//rpc/link",
    ],
)

cc_library(
    name = "internals",
    testonly = True,
    hdrs = [
        "client.h",
        "packets.h",
        "store.h",
    ],
    visibility = ["//tests/rendezvous/global:__pkg__"],
    deps = [":global"],
)
