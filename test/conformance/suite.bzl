"""The onnx package's test cases, written once for all the tests that read them."""

load("@conda//:prefix.bzl", "PREFIX")

def _onnx_suite(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.run(
        executable = PREFIX + "/bin/python",
        arguments = [ctx.file.script.path, folder.path],
        inputs = [ctx.file.script],
        outputs = [folder],
        # Writing the thousands of small files is faster than fetching them.
        execution_requirements = {"no-cache": "1"},
        mnemonic = "OnnxSuite",
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

onnx_suite = rule(_onnx_suite, attrs = {"script": attr.label(allow_single_file = True)})
