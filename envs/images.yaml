# Downloading, reading and preprocessing images.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - charset-normalizer==3.5.3
      - idc-index-data==25.0.5
      - nibabel==5.5.0
      - numpy==2.4.6
      - opencv-python-headless==5.1.0.95
      - openpyxl==3.1.5
      - openslide-bin==4.0.1.2
      - openslide-python==1.4.7
      - pandas==3.1.2
      - pillow==13.0.0
      - pyarrow==27.0.0
      - pydicom==3.0.2
      - pyjpegls==1.5.1
      - pylibjpeg==2.1.0
      - pylibjpeg-libjpeg==2.4.0
      - pylibjpeg-openjpeg==2.6.0
      - requests==2.34.2
      - scipy==1.17.1
      - simpleitk==2.6.0
      - tifffile==2026.3.3
      - tqdm==4.70.2
      - xxhash==4.1.0
