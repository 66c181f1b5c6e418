load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//kernels/common",
    "//io/files",
    "//monitor",
    "//kernels/image",
    "//kernels/signal",
])
