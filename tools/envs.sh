# Sourced by the tools: sets `envs` to where tools/setup installs, and CUDA_HOME to PyPI's toolkit if it is there.
envs=${NDBISECT_TEST_ENVS:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.envs}
if [[ -d $envs/cuda/toolkit ]]; then
    export CUDA_HOME=${CUDA_HOME:-$envs/cuda/toolkit}
fi
