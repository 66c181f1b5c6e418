cc_binary(
    name = "describe",
    srcs = ["describe.c"],
    deps = ["//cli"],
)
