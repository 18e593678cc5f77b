command_sources += files(
  'descendants.c', 'environment.c', 'input.c', 'latecomers.c', 'launcher.c', 'library.c', 'program.c',
  'pruning.c', 'signals.c')
