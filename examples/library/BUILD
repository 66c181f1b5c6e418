# Only compiled here. tests/api builds and runs the examples as a user does, against the shared library.
cc_library(
    name = "examples",
    srcs = glob(["*.c"]),
    deps = ["//include:tryst"],
)

exports_files(glob(["*.c"]))
