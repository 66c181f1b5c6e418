load("//tools:layers.bzl", "visible_from")

PRIVATE_HEADERS = [
    "abseil.h",
    "accepted.h",
    "acceptor.h",
    "caller.h",
    "dial.h",
    "duplex.h",
    "exchange.h",
    "grpc.h",
    "grpc_internals.h",
    "hang_up.h",
    "incoming.h",
    "link.h",
    "neighbors.h",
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
    linkopts = ["-Wl,--wrap=ares_gethostbyname,--undefined=__wrap_ares_gethostbyname"],  # For hosts_file.c.
    visibility = visible_from("rpc"),
    deps = [
        "//device",
        "//graph:cluster",
        "//monitor",
        "//rendezvous",
        "//third_party:grpc",
    ],
)
