load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//graph/passes",
    "//io/checkpoint",
    "//kernels/common",
    "//io/files",
    "//kernels/queues",
    "//kernels/strings",
])
