project('ndbisect', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DNDBISECT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-missing-field-initializers', cc.get_supported_arguments('-Wno-format-truncation'),
  language: 'c')

includes = include_directories('.', 'src')
libm = cc.find_library('m')

if host_machine.system() != 'linux' or cc.sizeof('void *') != 8 or host_machine.endian() != 'little'
  error('ndbisect needs 64-bit, little-endian Linux')
endif
# The hooks and the probes know one calling convention. Elsewhere there is the command alone, to read traces.
records = host_machine.cpu_family() == 'x86_64'
summary('Records traces', records, bool_yn: true)

zlib = dependency('zlib', required: false)
zlib_headers = zlib.partial_dependency(compile_args: true, includes: true)
static_zlib = records ? cc.find_library('z', static: true, required: false) : zlib
jansson = dependency('jansson', version: '>= 2.13', required: false)
libdw = dependency('libdw', version: '>= 0.176', required: false)
libelf = dependency('libelf', required: false)

# A row has a need, its name, Debian's package and Fedora's.
lacking = []
foreach row : [
  [find_program('pkg-config', 'pkgconf', required: false), 'pkg-config', 'pkg-config', 'pkgconf-pkg-config'],
  [zlib, 'zlib', 'zlib1g-dev', 'zlib-devel'],
  [static_zlib, 'the static zlib', 'zlib1g-dev', 'zlib-static'],
  [jansson, 'jansson 2.13 or later', 'libjansson-dev', 'jansson-devel'],
  [libdw, 'libdw 0.176 or later', 'libdw-dev', 'elfutils-devel'],
  [libelf, 'libelf', 'libelf-dev', 'elfutils-libelf-devel'],
]
  if not row[0].found()
    lacking += '\n  @0@: `apt install @1@`, or `dnf install @2@`'.format(row[1], row[2], row[3])
  endif
endforeach
if lacking != []
  error('ndbisect cannot be built without' + ''.join(lacking) +
    '\nThe wheel of tools/wheel needs none of these, nor root: see docs/installing.md.')
endif

# Only the toolkit's headers and compiler are used: the probes call the program's own libraries.
cuda = get_option('cuda').require(records, error_message: 'the GPU probes need x86-64')
cuda_root = run_command('sh', '-c', 'echo "${CUDA_HOME:-/usr/local/cuda}"', check: true).stdout().strip()
nvcc = find_program(cuda_root / 'bin/nvcc', 'nvcc', required: cuda)
have_cuda = nvcc.found()
if have_cuda
  cuda_root = import('fs').parent(import('fs').parent(nvcc.full_path()))
  cuda_args = []
  foreach folder : [cuda_root / 'include', cuda_root / 'targets/x86_64-linux/include', cuda_root / 'extras/CUPTI/include']
    if folder != '/usr/include' and import('fs').is_dir(folder)
      cuda_args += ['-isystem', folder]
    endif
  endforeach
  # A toolkit that is too old, or that refuses this machine's gcc, must not keep the rest from being built.
  tried = run_command(nvcc, '-ptx', '-arch=compute_75', '-x', 'cu', '/dev/null', '-o', '/dev/null', check: false)
  recent = cc.compiles('#include <cuda.h>\n_Static_assert(CUDA_VERSION >= 12040, "");', args: cuda_args, name: 'CUDA 12.4')
  have_cuda = recent and tried.returncode() == 0
  if have_cuda
    add_project_arguments(cuda_args, '-DHAVE_CUDA', language: 'c')
  else
    obstacle = recent ? 'nvcc fails: ' + tried.stderr() : 'no cuda.h of CUDA 12.4 or later is in ' + cuda_root
    cuda.require(false, error_message: obstacle)
    warning('the GPU probes are left out, since ' + obstacle)
  endif
endif
have = {}
# cudnn_graph.h came with cuDNN 9.
foreach library, header : {'cudnn': 'cudnn_graph.h', 'cublas': 'cublasLt.h', 'nccl': 'nccl.h', 'cupti': 'cupti.h'}
  have += {library: have_cuda and cc.has_header(header, args: cuda_args)}
  if have[library]
    add_project_arguments('-DHAVE_' + library.to_upper(), language: 'c')
  endif
endforeach
summary({'CUDA': have_cuda} + have, section: 'GPU probes', bool_yn: true)

subdir('packaging')
subdir('src')
subdir('bisect')

if records
  subdir('src/runtime')
  subdir('probes')
  library = shared_library('ndbisect', probe_sources,
    dependencies: runtime,
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,--version-script=' + runtime_exports,
    link_depends: runtime_exports,
    override_options: ['b_sanitize=none'],
    install: true, install_dir: install_dirs['library'])
endif

ndbisect = executable('ndbisect', command_sources,
  include_directories: includes,
  link_with: [bisect_lib, job_lib, trace_reader_lib],
  dependencies: [jansson, libdw, libelf, libm, zlib],
  install: true)

if get_option('tests').allowed()
  if have_cuda
    subdir('tests/gpu')
  endif
  subdir('tests/unit')
  subdir('tests/fuzz')
  if records
    subdir('tests/e2e/call_sites')
    subdir('tests/races')
  endif
endif
if have_cuda
  subdir('tools/gpu')
  subdir('examples')
endif
if not get_option('wheel')
  subdir('tools')
endif
subdir('man')
