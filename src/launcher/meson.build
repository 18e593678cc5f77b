command_sources += files(
  'descendants.c', 'environment.c', 'input.c', 'launcher.c', 'library.c', 'program.c', 'pruning.c',
  'signals.c')
