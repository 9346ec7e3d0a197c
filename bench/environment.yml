# The peers, which `make bench` installs into build/peers.
channels:
  - conda-forge
dependencies:
  - python=3.12
  # PyTorch's other build uses MKL, which is slow on AMD processors.
  - pytorch=2.10=cpu_generic*
  - libblas=*=*openblas
  - jax
  - jaxlib=*=cpu*
  - optax
  - onnx
  - onnxscript
  - onnxruntime=*=*cpu*
