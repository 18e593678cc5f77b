# Where each part is installed, from the prefix. A wheel has no place in lib/, which `pip install --target` drops.
if get_option('wheel')
  places = {'command': 'bin', 'library': 'libexec/ndbisect', 'header': 'include', 'data': 'share', 'man': 'share/man/man1'}
else
  places = {'command': get_option('bindir'), 'library': get_option('libdir'), 'header': get_option('includedir'),
    'data': get_option('datadir'), 'man': get_option('mandir') / 'man1'}
endif
# pkg-config looks in share/ for what has no machine code, as the header has none.
places += {'python': places['data'] / 'ndbisect/python', 'pkgconfig': places['data'] / 'pkgconfig'}

# What meson-python finds in datadir, an installer puts in the environment's prefix.
install_dirs = {}
foreach part, folder : places
  install_dirs += {part: get_option('wheel') ? get_option('datadir') / folder : folder}
endforeach

# The command and the .pc file find the other parts relative to themselves, so an installation can be moved.
ways_up = {}
foreach part : ['command', 'pkgconfig']
  steps = []
  foreach folder : places[part].split('/')
    steps += '..'
  endforeach
  ways_up += {part: '/'.join(steps)}
endforeach

config = configuration_data()
config.set10('RECORDS', records)
config.set_quoted('MACHINE', host_machine.cpu_family())
foreach part : ['library', 'header', 'python']
  config.set_quoted(part.to_upper() + '_FOLDER', get_option('prefix') / places[part])
  config.set_quoted(part.to_upper() + '_FROM_BINDIR', ways_up['command'] / places[part])
endforeach
configure_file(output: 'places.h', configuration: config)

pc_prefix = places['pkgconfig'].startswith('/') ? get_option('prefix') : '${pcfiledir}' / ways_up['pkgconfig']
configure_file(input: 'ndbisect.pc.in', output: 'ndbisect.pc', install_dir: install_dirs['pkgconfig'],
  configuration: {'prefix': pc_prefix, 'includedir': '${prefix}' / places['header'],
    'library': '${prefix}' / places['library'] / 'libndbisect.so', 'version': meson.project_version()})

foreach folder : ['include', 'python']
  run_command('ln', '-sfn', meson.project_source_root() / folder, meson.project_build_root() / folder, check: true)
endforeach

install_data('../include/ndbisect.h', install_dir: install_dirs['header'])
# This copy is for other Pythons, such as a notebook's kernel, which must not see all of site-packages.
install_subdir('../python', install_dir: install_dirs['python'], strip_directory: true,
  exclude_directories: 'ndbisect/__pycache__')
if get_option('wheel')
  install_subdir('../python/ndbisect', exclude_directories: '__pycache__',
    install_dir: import('python').find_installation().get_install_dir(pure: true))
endif
