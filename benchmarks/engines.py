"""What a skilled user would run a network with on a CPU. Each gives a function from a batch to the outputs."""

import io
import os

import torch

from oncobench.features.device import has_fast_bfloat16


def eager(net, example):
    return torch.no_grad()(lambda images: net(images).numpy())


def compiled(net, example):
    """Freezing lets the compiler fold batch norms and pack the weights."""
    torch._inductor.config.freezing = True
    fast = torch.compile(net.to(memory_format=torch.channels_last))

    @torch.no_grad()
    def run(images):
        with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(images.device)):
            return fast(images.contiguous(memory_format=torch.channels_last)).float().numpy()

    return run


def exported(net, example):
    torch.onnx.export(net, (example,), model := io.BytesIO(), input_names=["images"], dynamo=False)
    return model.getvalue()


def onnxruntime(net, example):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(exported(net, example), options)
    return lambda images: session.run(None, {"images": images.numpy()})[0]


def openvino(net, example):
    """It chooses bfloat16 itself, where the hardware has it."""
    import openvino

    core, threads = openvino.Core(), {"INFERENCE_NUM_THREADS": os.cpu_count(), "ENABLE_HYPER_THREADING": True}
    model = core.compile_model(core.read_model(exported(net, example)), "CPU", threads)
    return lambda images: model(images.numpy())[0]


ALL = eager, compiled, onnxruntime, openvino
