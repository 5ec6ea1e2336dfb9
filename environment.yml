# From the repository's root: conda env create -f environment.yml
name: clnb
channels: [conda-forge, nodefaults]
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.11
  - torchvision>=0.26
  - filelock
  - ipykernel
  - ipywidgets
  - jupyter-book>=1.0.4,<2
  - nbval
  - papermill
  - platformdirs
  - pooch
  - py-cpuinfo
  - pyarrow
  - pydantic
  - pytest
  - safetensors
  - scipy
  - seaborn
  - tqdm
  - pip
  - pip:
      - --editable .[book]
