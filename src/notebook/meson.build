command_sources += files(
  'execution.c', 'kernels.c', 'notebook.c', 'places.c')
