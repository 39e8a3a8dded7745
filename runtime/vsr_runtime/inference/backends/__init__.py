"""What runs an engine's graphs: ONNX Runtime on the CPU or on CUDA, or TensorRT."""
