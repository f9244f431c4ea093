# conda env create -f environment.yml && conda activate wavecrawl
# conda-forge has no Chromium: `scripts/install-programs chromium` installs the system's.
name: wavecrawl
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - aiohappyeyeballs>=2.5
  - bokeh>=3.4
  - brotli-python>=1.2
  - certifi>=2024.7.4
  - charset-normalizer>=3
  - cloudpickle>=3
  - cssselect>=1.2
  - dask>=2025.1
  - distributed>=2025.1
  - extruct>=0.18
  - fsspec>=2025.2
  - graphviz
  - ipykernel>=7.4
  - ipython>=8.12
  - ipywidgets>=8
  - jupyterlab>=4
  - lxml>=6
  - networkx>=3.4
  - numpy>=2
  - openpyxl>=3.1
  - pandas>=2.2.2
  - pillow>=10.1
  - prometheus_client>=0.20
  - protego>=0.5
  - psutil>=7
  - pyarrow>=20
  - pycurl>=7.47
  - pysocks>=1.7.1
  - python-duckdb>=1.3
  - python-graphviz>=0.20
  - python-xxhash>=3
  - regex>=2023.12
  - requests>=2.32.2
  - rich>=15
  - s3fs>=2025.2
  - scipy>=1.13
  - w3lib>=2.2
  - pip
  - pip:
      # Wavecrawl, with what conda-forge or some of its mirrors lack: can_ada, cdxj-indexer, node-semver,
      # publicsuffixlist, pyppeteer 2, trafilatura and warcio.
      - -e .
