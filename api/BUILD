load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "api",
    srcs = glob(["**/*.c"]),
    hdrs = glob(["**/*.h"]),
    # Programs cannot look inside a status, so tryst_status_t can be the same type as tr_status_t.
    defines = ["tryst_failure=tr_failure"],
    visibility = visible_from("api") + ["//:__pkg__"],
    deps = [
        "//graph/model",
        "//graph/passes",
        "//include:tryst",
        "//io/checkpoint",
        "//io/files",
        "//kernels",
        "//kernels/plugin",
        "//proto:services",
        "//rpc/link",
        "//server",
        "//services/eager",
    ],
    alwayslink = True,
)

exports_files([
    "exports.map",
    "tryst.pc.in",
])
