# Each folder adds its files to this.
probe_sources = files('probes.c')

subdir('python')
subdir('native')
subdir('mpi')
subdir('system')
subdir('pins')
subdir('openmp')
subdir('api')
subdir('pytorch')
subdir('tensorflow')
subdir('jax')
subdir('blas')
subdir('ggml')
subdir('cuda')
foreach library : ['cudnn', 'cublas', 'nccl', 'cupti']
  if have[library]
    subdir(library)
  endif
endforeach
