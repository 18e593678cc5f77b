make_tables = executable('make_tables', 'make_tables.c', include_directories: includes, native: true)
digest_tables = custom_target('digest_tables', output: 'tables.c', command: make_tables, capture: true)

digest_sources = files(
  'cpu.c', 'digest.c', 'kernel_words.c', 'layout.c', 'sketch.c', 'sketch_compare.c', 'strided.c', 'tensor.c')
digest_sources += files('device_plan.c', 'device_ring.c')
if host_machine.cpu_family() == 'x86_64'
  digest_sources += files('kernel_avx2.c', 'kernel_avx2_tile.c', 'kernel_ifma.c', 'sketch_floats.c',
    'sketch_transposed.c')
endif

if have_cuda
  cuda_tools = {}
  foreach tool : ['ptxas', 'fatbinary', 'bin2c']
    cuda_tools += {tool: find_program(cuda_root / 'bin' / tool, tool)}
  endforeach
  device_tables = custom_target('device_tables', output: 'device_tables.cuh',
    command: [make_tables, 'device'], capture: true)
  # A cubin also runs on the later GPUs of its major version. The rest compile the PTX.
  known_gpus = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  foreach name, sketches : {'digest': 0, 'sketch': 1}
    compiled = custom_target(name + '_nvcc', input: 'device_kernel.cu', output: name + '.nvcc.ptx',
      depends: device_tables, depfile: name + '.d',
      command: [nvcc, '-ptx', '-arch=compute_75', '-std=c++17', '-DSKETCHES=@0@'.format(sketches),
        '-I' + meson.current_source_dir() / '..', '-I' + meson.current_build_dir() / '..',
        '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'])
    # A driver refuses PTX of a later version than its own. ptxas then checks that CUDA 12.0's is enough.
    ptx = custom_target(name + '_ptx', input: compiled, output: name + '.ptx',
      command: ['sed', 's/^[.]version .*/.version 8.0/', '@INPUT@'], capture: true)
    parts = [ptx]
    images = ['--image3=kind=ptx,sm=75,file=' + ptx.full_path()]
    foreach sm : ['75', '80', '90', '100', '120']
      if 'sm_' + sm in known_gpus
        cubin = custom_target(name + '_sm_' + sm, input: ptx, output: '@0@.sm_@1@.cubin'.format(name, sm),
          command: [cuda_tools['ptxas'], '-arch=sm_' + sm, '@INPUT@', '-o', '@OUTPUT@'])
        parts += cubin
        images += '--image3=kind=elf,sm=@0@,file=@1@'.format(sm, cubin.full_path())
      endif
    endforeach
    fatbin = custom_target(name + '_fatbin', input: parts, output: name + '.fatbin',
      command: [cuda_tools['fatbinary'], '--64', '--compress=false', '--create=@OUTPUT@', images])
    digest_sources += custom_target(name + '_image', input: fatbin, output: name + '_image.c', capture: true,
      command: [cuda_tools['bin2c'], '--const', '--type', 'longlong', '--name', name + '_image', '@INPUT@'])
  endforeach
  digest_sources += files('device_image.c')
endif

# Without errno, a square root is an instruction and not a call into libm; without fused multiply-adds, every CPU
# gives the same sketch.
digest_args = ['-fno-math-errno', '-ffp-contract=off']
digest_needs = host_machine.cpu_family() in ['x86_64', 'aarch64'] ? [] : [libm]
digest_lib = static_library('digest', digest_sources, digest_tables,
  c_args: digest_args, dependencies: digest_needs,
  include_directories: includes, gnu_symbol_visibility: 'hidden', pic: true, override_options: ['optimization=3'])
