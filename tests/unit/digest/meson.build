digest_test_support = static_library('digest_test_support', 'random_tensor.c',
  dependencies: check, include_directories: includes)

foreach name : ['device', 'digest', 'dtype', 'sketch', 'sketch_accuracy']
  test(name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: [digest_test_support, digest_lib], dependencies: test_main, override_options: ['optimization=2']),
    suite: 'unit', timeout: 300)
endforeach
