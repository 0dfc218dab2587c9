"""Triton kernels for ConvNeXt on a GPU. They take channels-last tensors, and add up in float32."""
