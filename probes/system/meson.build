probe_sources += files(
  'archives.c', 'entropy.c', 'files.c', 'interpreter.c', 'libc.c', 'listings.c', 'numpy.c', 'paths.c', 'random.c',
  'sets.c', 'system.c', 'libc_files.c')
