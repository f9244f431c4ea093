# conda env create -f environment.yml && conda activate wavecrawl
# conda-forge has no Chromium: `scripts/install-programs chromium` installs the system's.
name: wavecrawl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - bokeh>=3.1
  - brotli-python>=1.2
  - certifi
  - charset-normalizer>=3
  - cloudpickle
  - cssselect>=1.2
  - dask>=2025.1
  - distributed>=2025.1
  - fsspec
  - graphviz
  - ipywidgets>=8
  - jupyterlab>=4
  - lxml>=6
  - networkx>=3.2
  - numpy>=2
  - openpyxl>=3.1
  - pandas>=2.2
  - pillow>=10.1
  - prometheus_client
  - protego>=0.5
  - psutil
  - pyarrow>=17
  - pycurl>=7.45.7
  - python-duckdb>=1.3
  - python-graphviz>=0.20
  - python-xxhash>=3
  - regex>=2023.12
  - requests>=2.32
  - rich>=13
  - s3fs>=2025.1
  - scipy
  - w3lib>=2.2
  - pip
  - pip:
      # Wavecrawl, with what conda-forge lacks: can_ada, node-semver, publicsuffixlist, pyppeteer 2, warcio.
      - -e .
