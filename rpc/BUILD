load("//tools:layers.bzl", "visible_from")

PRIVATE_HEADERS = [
    "abseil.h",
    "caller.h",
    "duplex.h",
    "exchange.h",
    "grpc.h",
    "hang_up.h",
    "incoming.h",
    "link.h",
    "openssl.h",
]

cc_library(
    name = "rpc",
    srcs = glob([
        "*.c",
        "*.cc",
    ]) + PRIVATE_HEADERS,
    hdrs = glob(
        ["*.h"],
        exclude = PRIVATE_HEADERS,
    ),
    visibility = visible_from("rpc"),
    deps = [
        "//device",
        "//monitor",
        "//rendezvous",
        "//third_party:grpc",
    ],
)
