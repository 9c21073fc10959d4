load("//bazel:defs.bzl", "lfd_bundle")

package(default_visibility = ["//visibility:public"])

exports_files([
    "requirements.in",
    "requirements.txt",
])

# An alias, because a binary of this name would hide the package lfd/ in the runfiles.
alias(
    name = "lfd",
    actual = "//lfd:command",
)

lfd_bundle(
    name = "lfd_bundle",
    binary = "//lfd:command",
    main = "//lfd:__main__.py",
    program = "lfd",
)

# What tests read, or import, from outside the packages that have a BUILD file.
filegroup(
    name = "project_files",
    srcs = glob(
        [
            ".dockerignore",
            "*.md",
            "*.toml",
            "LICENSE",
            "Makefile",
            "benchmarks/**",
            "docs/**",
            "examples/**",
            "launch/**",
            "requirements*",
        ],
        exclude = ["**/__pycache__/**"],
    ),
    visibility = ["//tests:__pkg__"],
)
