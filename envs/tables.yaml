# Splits, audit, metrics and the report.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - charset-normalizer==3.5.3
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - opencv-python-headless==5.1.0.95
      - openpyxl==3.1.5
      - pandas==3.1.2
      - pillow==13.0.0
      - pyarrow==27.0.0
      - scikit-learn==1.9.1
      - scipy==1.17.1
      - xxhash==4.1.0
