executable('bench_digest', 'bench_digest.c', link_with: digest_lib, include_directories: includes,
  dependencies: cc.find_library('dl', required: false), override_options: ['optimization=2'])
executable('generate_trace', 'generate_trace.c', link_with: [trace_writer_lib, digest_lib], dependencies: [zlib, libm],
  include_directories: includes)
executable('inflate_trace', 'inflate_trace.c', dependencies: zlib, include_directories: includes)
