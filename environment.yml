# The toolchain that ./dev installs into .toolchain/.
name: suffice
channels:
  - conda-forge
dependencies:
  # Compilers and build tools
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - compiler-rt=22.1.0
  - lld=22.1.0
  - gxx=16.2.0
  - cmake=4.4.4
  - ninja=1.13.2
  - pkg-config=0.29.2
  # Libraries
  - openblas ==0.3.34 pthreads*
  - libhwy=1.4.0
  - miniz=3.1.1
  - libdeflate=1.25
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  - mpich=5.0.2
  - catch2=3.16.0
  - benchmark=1.9.5
  # Python: the extension and its wheel, figures, tests and linters
  - python=3.11
  - nanobind=2.12.0
  - scikit-build-core=1.1.1
  - auditwheel=6.6.0
  - patchelf=0.19.2
  - tqdm=4.70.1
  - numpy=2.4.6
  - scipy=1.17.1
  - matplotlib-base=3.11.2
  - getdist=1.7.7
  - pytest=9.1.1
  - ruff=0.16.9
  - mypy=2.3.0
