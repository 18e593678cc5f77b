trace_test_support = static_library('trace_test_support', 'sample.c',
  dependencies: [check, zlib_headers], include_directories: includes)

foreach name : ['round_trip', 'damage', 'growth', 'packing', 'coverage']
  test('trace_' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: [trace_test_support, trace_reader_lib], dependencies: [test_main, zlib, dependency('threads')]),
    suite: 'unit', timeout: 300)
endforeach
