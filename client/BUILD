load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "client",
    srcs = glob(["**/*.c"]),
    hdrs = glob(["**/*.h"]),
    # To a program the failure behind a status is opaque, so the public type and the private one can be the same.
    defines = ["tryst_failure=tr_failure"],
    visibility = visible_from("client") + ["//:__pkg__"],
    deps = [
        "//eager",
        "//graph",
        "//include:tryst",
        "//kernels",
        "//kernels/bundle",
        "//kernels/plugin",
        "//proto:services",
        "//rpc",
        "//server",
    ],
    alwayslink = True,
)

exports_files([
    "exports.map",
    "tryst.pc.in",
])
