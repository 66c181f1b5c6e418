load("//kernels:family.bzl", "kernel_family")

kernel_family(
    linkopts = ["-lm"],
    deps = [
        "//kernels/common",
        "//io/files",
        "//kernels/math",
    ],
)
