load("//tools:layers.bzl", "visible_from")

PRIVATE_HEADERS = [
    "abseil.h",
    "duplex.h",
    "grpc.h",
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
        "//rendezvous",
        "//third_party:grpc",
        "//third_party:utf8proc",
    ],
)
