"""Rules for packing a binary, pinning a digest and running pytest."""

def _in_runfiles(ctx, file):
    path = file.short_path
    return path.removeprefix("../") if path.startswith("../") else ctx.workspace_name + "/" + path

def _bundle(ctx):
    program = ctx.attr.program or ctx.attr.binary.label.name
    launcher = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.expand_template(
        template = ctx.file._launcher,
        output = launcher,
        substitutions = {"@MAIN@": _in_runfiles(ctx, ctx.file.main)},
        is_executable = True,
    )
    binary = ctx.attr.binary[DefaultInfo]
    contents = {program: launcher} | {file.basename: file for file in ctx.files._requirements}
    for file in binary.default_runfiles.files.to_list():
        if file != binary.files_to_run.executable:  # Bazel's own launcher names this machine's Python
            contents["runfiles/" + _in_runfiles(ctx, file)] = file

    listing = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(listing, json.encode({program + "/" + name: file.path for name, file in contents.items()}))
    archive = ctx.actions.declare_file(ctx.label.name + ".tar.gz")
    ctx.actions.run(
        executable = ctx.executable._pack,
        arguments = [listing.path, archive.path],
        inputs = [listing] + contents.values(),
        outputs = [archive],
        mnemonic = "Bundle",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([archive]))]

lfd_bundle = rule(
    _bundle,
    doc = "NAME.tar.gz: a binary's runfiles, the pinned versions and a launcher, which passes on signals and statuses.",
    attrs = {
        "binary": attr.label(mandatory = True, executable = True, cfg = "target"),
        "main": attr.label(mandatory = True, allow_single_file = [".py"], doc = "The binary's main file."),
        "program": attr.string(doc = "The name of the folder and of its launcher. Default: the binary's."),
        "_launcher": attr.label(default = "//bazel:launcher.sh", allow_single_file = True),
        "_pack": attr.label(default = "//bazel:pack", executable = True, cfg = "exec"),
        "_requirements": attr.label_list(default = ["//:requirements.in", "//:requirements.txt"], allow_files = True),
    },
)

def lfd_digest_test(name, digest, args, deps = [], **arguments):
    """Trains with the flags `args`, and fails unless the run ends with `digest`. `deps` hold your own code."""
    main = Label("//bazel:run_digest.py")
    native.py_test(
        name = name,
        srcs = [main],
        main = main,
        args = args + ["--expect_digest=" + digest],
        deps = deps + [Label("//lfd")],
        legacy_create_init = False,
        **arguments
    )

def pytest_test(name, path, **arguments):
    """Runs pytest on the file or folder `path`."""
    main = Label("//bazel:run_pytest.py")
    native.py_test(name = name, srcs = [main], main = main, args = [path], timeout = "long", **arguments)
