load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "api",
    srcs = glob(["**/*.c"]) + ["//graph/model:files"],
    hdrs = glob(["**/*.h"]),
    # To a program the failure behind a status is opaque, so the public type and the private one can be the same.
    defines = ["tryst_failure=tr_failure"],
    visibility = visible_from("api") + ["//:__pkg__"],
    deps = [
        "//services/eager",
        "//graph/passes",
        "//include:tryst",
        "//kernels",
        "//io/checkpoint",
        "//kernels/plugin",
        "//proto:services",
        "//rpc/link",
        "//server",
    ],
    alwayslink = True,
)

exports_files([
    "exports.map",
    "tryst.pc.in",
])
