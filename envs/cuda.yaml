# For GPU jobs. Conda picks a CPU build of torch on a login node, which has no GPU; PyPI's Linux
# build always has CUDA. So everything comes from pip here.
channels:
  - conda-forge
dependencies:
  - python =3.11
  - pip
  - pip:
      - charset-normalizer>=3.4
      - filelock>=3.12
      - huggingface_hub>=1.0
      - jinja2>=3.1
      - matplotlib>=3.9
      - numcodecs>=0.15
      - numpy>=2.0
      - onnx>=1.17
      - onnxruntime>=1.20
      - opencv-python-headless>=4.10.0.84
      - openpyxl>=3.1
      - pandas>=2.2
      - pillow>=11.3
      - pillow-heif>=1.0
      - polars>=1.44
      - protobuf>=4.25
      - pyarrow>=17
      - pydantic>=2.11
      - pydicom>=3.0.1
      - pyyaml>=6.0
      - safetensors>=0.4
      - scikit-learn>=1.5
      - scipy>=1.13
      - statsmodels>=0.14
      - threadpoolctl>=3.1
      - timm>=1.0.32
      - torch>=2.6
      - torchvision>=0.21
      - tqdm>=4.66
      - typer>=0.19.2
      - ultralytics-opencv-headless>=8.4.25,<8.5
      - zarr>=3.1,<4
