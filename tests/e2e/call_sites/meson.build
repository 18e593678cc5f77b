# Python loads this, and a sanitizer's runtime cannot be loaded late.
shared_library('stand_in', 'stand_in.c', python_probe_sources, files('../../../src/runtime/symbols.c'),
  include_directories: includes,
  dependencies: [zlib, dependency('threads'), dependency('dl')],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none'])
