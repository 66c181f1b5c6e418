workspace(name = "tryst")

# Bazel would download these three. Local stand-ins keep the build off the network.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)

local_repository(
    name = "rules_java",
    path = "/usr/share/bazel/rules/java",
)

local_repository(
    name = "remote_coverage_tools",
    path = "tools/bazel/coverage_tools",
)
