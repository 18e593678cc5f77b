# The runtime and the writer under ThreadSanitizer, with a program for their only probe; tests/e2e/test_races.py
# runs it. It exports nothing, so that the sanitizer keeps the functions that the library would interpose.
if cc.links('int main(void) { return 0; }', args: '-fsanitize=thread', name: 'ThreadSanitizer')
  executable('races', 'races.c', runtime_sources, trace_writer_sources,
    c_args: ['-fsanitize=thread', '-fPIC', '-g1', cc.get_supported_arguments('-Wno-tsan')],
    link_args: ['-fsanitize=thread', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
    link_with: runtime_parts,
    dependencies: [zlib, dependency('threads'), dependency('dl')],
    include_directories: includes,
    override_options: ['b_sanitize=none', 'optimization=0'])
endif
