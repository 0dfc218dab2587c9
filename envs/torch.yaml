# Feature extraction, training and inference. PyPI's torch carries CUDA, so this environment
# can be created on a login node without a GPU and used on a node with one.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - charset-normalizer==3.5.3
      - h5py==3.16.0
      - huggingface-hub==2.9.0
      - nibabel==5.5.0
      - numpy==2.4.6
      - opencv-python-headless==5.1.0.95
      - openpyxl==3.1.5
      - openslide-bin==4.0.1.2
      - openslide-python==1.4.7
      - pandas==3.1.2
      - pillow==13.0.0
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydicom==3.0.2
      - pyjpegls==1.5.1
      - pylibjpeg==2.1.0
      - pylibjpeg-libjpeg==2.4.0
      - pylibjpeg-openjpeg==2.6.0
      - safetensors==0.8.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - simpleitk==2.6.0
      - timm==1.0.32
      - torch==2.14.1
      - torchvision==0.29.1
      - tqdm==4.70.2
      - xxhash==4.1.0
