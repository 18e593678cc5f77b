trace_writer_sources = files('checksum.c', 'deflate.c', 'descriptors.c', 'extent.c', 'operands.c', 'state.c', 'tail.c', 'writer.c')
trace_writer_lib = static_library('trace_writer', trace_writer_sources,
  include_directories: includes, dependencies: zlib_headers, link_with: digest_lib, gnu_symbol_visibility: 'hidden', pic: true)

trace_reader_lib = static_library('trace_reader',
  files('coverage.c', 'decode_blocks.c', 'decode_records.c', 'describe.c', 'kernels.c', 'lookup.c', 'reader.c'),
  files('excerpt.c', 'named_regions.c', 'named_regions_lookup.c'),
  files('archive.c', 'ceilings.c', 'families.c', 'stored.c', 'tar.c'),
  files('attempts.c', 'progress.c'),
  files('extent_notes.c', 'resumed.c'),
  files('fingerprints.c', 'ranges.c', 'survey.c', 'survey_file.c', 'survey_index.c', 'survey_keys.c', 'survey_walk.c'),
  files('mpi_calls.c', 'survey_messages.c', 'survey_windows.c'),
  include_directories: includes, dependencies: [zlib_headers, cc.find_library('pthread'), dependency('dl')],
  link_with: [trace_writer_lib, util_lib, digest_lib])
