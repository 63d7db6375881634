# RSMTool and what it imports. `make test-rsmtool` installs it into build/rsmtool/env/.
name: kilter-rsmtool
channels:
  - conda-forge
dependencies:
  - python=3.11.17
  - pip=26.2.1
  - setuptools=80.9.0
  - beautifulsoup4=4.15.0
  - ipython=9.17.1
  - matplotlib-base=3.11.2
  - nbconvert-core=7.17.2
  - numpy=1.26.4
  - pandas=2.2.3
  - ruamel.yaml=0.19.1
  - scikit-learn=1.4.2
  - scipy=1.13.1
  - seaborn-base=0.13.2
  - shap=0.48.0
  - statsmodels=0.15.0
  - tabulate=0.10.0
  - tqdm=4.70.1
  - wandb=0.16.6 # imported only; the tests switch it off
  - pip:
      # Both are pure Python, and published as source only.
      - --no-binary=rsmtool,skll
      - --no-build-isolation
      - rsmtool==12.0.0
      - skll==5.0.1
