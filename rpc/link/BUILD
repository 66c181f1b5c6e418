load("//tools:layers.bzl", "visible_from")

PRIVATE_HEADERS = [
    "bidi_stream.h",
    "link.h",
    "in_process.h",
]

cc_library(
    name = "link",
    srcs = glob(["*.c"]) + PRIVATE_HEADERS,
    hdrs = glob(
        ["*.h"],
        exclude = PRIVATE_HEADERS,
    ),
    visibility = visible_from("rpc/link"),
    deps = [
        "//rpc/grpc",
        "//rpc/grpc:for_link",
    ],
)
