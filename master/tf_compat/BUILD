load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "tf_compat",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("master/tf_compat"),
    deps = [
        "//graph/passes",
        "//rpc/link",
        "//worker",
    ],
)
