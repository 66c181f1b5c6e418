cc_binary(
    name = "example_ops.so",
    srcs = ["example_ops.c"],
    linkshared = True,
    deps = ["//include:plugin"],
)
