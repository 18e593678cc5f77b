runtime_sources = files(
  'audit.c', 'callers.c', 'children.c', 'choices.c', 'deliveries.c', 'device.c', 'endings.c', 'environment.c',
  'exec.c', 'facts.c', 'file.c', 'handles.c', 'hook_names.c', 'hooks.c', 'hooks_entry.S', 'inflows.c',
  'libraries.c', 'pinned.c', 'record.c', 'references.c', 'shell.c', 'sketches.c', 'start.c', 'symbols.c')
runtime_sources += files('capture.c', 'capture_files.c', 'capture_manifest.c')
runtime_sources += files('marks.c', 'row_hashes.c')
runtime_sources += files('call_note.c')
runtime_sources += files('accesses.c')
runtime_sources += files('library_list.c', 'stacks.c', 'waits.c')
runtime_sources += files('crew.c', 'helpers.c', 'selection.c')
runtime_exports = meson.current_source_dir() / 'exports.map'
runtime_parts = [job_lib, trace_writer_lib, digest_lib]

# A sanitizer's runtime cannot be preloaded into an ordinary program, so the library is never sanitized. In such a
# build it gets plain copies of the parts that it shares with the command.
if get_option('b_sanitize') != 'none'
  runtime_parts = static_library('runtime_parts', job_sources, trace_writer_sources, digest_sources, digest_tables,
    c_args: digest_args, dependencies: [zlib_headers, digest_needs], include_directories: includes,
    gnu_symbol_visibility: 'hidden', pic: true, override_options: ['b_sanitize=none', 'optimization=3'])
endif

# zlib is linked in and hidden, so that it can neither shadow the program's copy nor be shadowed by it.
runtime = declare_dependency(
  sources: runtime_sources,
  link_with: runtime_parts,
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,now', '-Wl,-z,nodelete'],
  dependencies: [static_zlib, dependency('threads'), dependency('dl')],
  include_directories: includes)
