# The command's own objects under libFuzzer. Any compiler will do, but only tools/fuzz adds coverage to guide it.
clang = find_program('clang', required: false)
if not clang.found() or meson.is_cross_build()
  subdir_done()
endif
libfuzzer = run_command(clang, '-print-file-name=libclang_rt.fuzzer_no_main-@0@.a'.format(host_machine.cpu_family()),
  check: false).stdout().strip()
if import('fs').is_file(libfuzzer)
  executable('fuzz_reader', 'mutate.c', 'script.c', 'target.c',
    objects: ndbisect.extract_all_objects(recursive: false),
    include_directories: includes,
    link_with: [bisect_lib, job_lib, trace_reader_lib],
    link_args: ['-Wl,--wrap=main', libfuzzer, '-lstdc++'],
    dependencies: [jansson, libdw, libelf, libm, zlib, dependency('threads')])
endif
