job_sources = files(
  'attempts.c', 'control.c', 'git.c', 'identity.c', 'journal.c', 'journal_files.c', 'launch.c', 'pins.c',
  'process.c', 'recipes.c', 'selector.c')
job_lib = static_library('job', job_sources,
  include_directories: includes, link_with: trace_writer_lib, gnu_symbol_visibility: 'hidden', pic: true)
